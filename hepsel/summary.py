"""Adds up the inputs' tallies, runs the fitters and writes the files that complete a result."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .catalogue import Skipped
from .errors import HepselError
from .files import plain, remove, summary_text, write_atomically
from .fits import run_fits
from .histograms import Histograms, injection_counts, write_histograms
from .job import Job
from .model import Model
from .receipts import Tally
from .report import write_result_report
from .result import Result

_MOST_FILE_WARNINGS = 10


def _total(counts: Sequence[dict[str, Any]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in counts:
        total.update(part)
    return total


def _strategies(job: Job, tallies: Sequence[Tally], good: int) -> dict[str, Any]:
    accepted, seconds = _total([t.accepted for t in tallies]), _total([t.seconds for t in tallies])
    events, records = sum(tally.entries for tally in tallies), {}
    for name in job.config.strategy_names:
        efficiency = job.model.efficiency(name)
        spent_s = sum(seconds[step.key] for step in job.model.plan.steps_for([f"score_{name}"]))
        records[name] = {
            "accepted": accepted[name],
            "rejected": good - accepted[name],
            "threshold_keV": efficiency.threshold if efficiency else None,
            "efficiency": efficiency,
            "events_per_cpu_s": events / spent_s if spent_s else None,
        }
    return records


def _storage(tallies: Sequence[Tally]) -> dict[str, Any]:
    sizes = [tally.size_bytes for tally in tallies]
    read = sum(filter(None, sizes)) if all(sizes) else None
    written = sum(tally.output_bytes for tally in tallies)
    saved = 1 - written / read if read else None
    return {"input_bytes": read, "output_bytes": written, "saved_fraction": saved}


def _warnings(job: Job, tallies: Sequence[Tally], skipped: Sequence[Skipped]) -> list[str]:
    used = {step.key for step in job.model.plan.steps.values()}
    learned = job.model.learned("warnings")
    probes = set(job.model.config.stages)
    warnings = [text for key, texts in learned.items() if key in used | probes for text in texts]
    by_file = [text for tally in tallies for text in tally.warnings]
    warnings += by_file[:_MOST_FILE_WARNINGS]
    if len(by_file) > _MOST_FILE_WARNINGS:
        warnings.append(f"{len(by_file)} warnings in all are listed by input in summary.json.")
    if skipped:
        warnings.append(f"Bad files left out of the spectra and the live time: {len(skipped)}.")
    return warnings


def _summary(
    job: Job, command: str, tallies: Sequence[Tally], skipped: Sequence[Skipped]
) -> dict[str, Any]:
    config, model = job.config, job.model
    statuses = _total([tally.statuses for tally in tallies])
    good = statuses.pop("good", 0)
    live_times = [tally.live_time_s for tally in tallies]
    events = sum(tally.entries for tally in tallies)
    return {
        "command": command,
        "events": events,
        "cutflow": {"input": events, **statuses, "good": good},
        "live_time_s": None if None in live_times else sum(filter(None, live_times)),
        "blinded_keV": config.blind,
        "default_strategy": config.default_strategy,
        "strategies": _strategies(job, tallies, good),
        "training": model.learned("summary"),
        "storage": _storage(tallies),
        "warnings": _warnings(job, tallies, skipped),
        "inputs": [asdict(tally) for tally in tallies],
        "skipped": skipped,
        "provenance": {
            "hepsel": version("hepsel"),
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "model_hash": model.hash,
            "stages": {key: f"{r['stage']} v{r['version']}" for key, r in model.records.items()},
            "configuration": config.model_dump(mode="json", exclude={"files"}),
        },
    }


def store_model(job: Job, folder: Path) -> None:
    """Write the model, unless the run that is being resumed did."""
    try:
        stored = Model.load(folder / "model").hash
    except HepselError:
        stored = None
    if stored != job.model.hash:
        remove(folder / "model")
        job.model.save(folder / "model")


def finish(
    job: Job,
    folder: Path,
    command: str,
    tallies: Sequence[Tally],
    skipped: Sequence[Skipped],
    histograms: Histograms,
    warnings: Sequence[str] = (),
) -> None:
    """Write analysis.toml, spectra.root, the report and, last, summary.json."""
    histograms = histograms | injection_counts(job.model.injected, job.config)
    summary = plain(_summary(job, command, tallies, skipped))
    summary["warnings"] += warnings
    result = Result.unwritten(folder, summary, job.model, histograms)
    # Every fit and figure takes longer than selecting a million events.
    quick = command in ("apply", "watch")
    run_fits(result, quick)
    # The folder's own copy of the model stays right when the original moves or is replaced.
    repeatable = job.config.model_copy(
        update={"model": "model", "recalibrate": False} if job.config.model else {}
    )
    with (
        write_atomically(folder / "summary.json") as summary_path,
        write_atomically(folder / "analysis.toml") as config_path,
        write_atomically(folder / "spectra.root") as spectra_path,
    ):
        write_histograms(spectra_path, histograms)
        config_path.write_bytes(repeatable.to_toml().encode())
        write_result_report(result, quick)
        summary_path.write_bytes(summary_text(summary))
        # An older summary must never describe newer spectra, even for a moment.
        remove(folder / "summary.json")
