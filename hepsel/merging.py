"""Adds up the output folders of separate batch jobs."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .catalogue import Skipped, counted_twice, output_names, refuse_mixed_channels
from .errors import HepselError
from .files import claim_folder, write_atomically
from .histograms import add, book
from .job import Job
from .monitor import Monitor
from .receipts import Tally
from .result import Result
from .summary import finish, store_model

_MUST_AGREE = {
    "spectrum": "binning",
    "histograms": "binnings",
    "weight": "weights",
    "blind": "blinded ranges",
    "input": "trees, branches or channels",
    "default_strategy": "default strategies",
}


def _refuse_unlike(first: Result, other: Result) -> None:
    def facts(result: Result) -> dict[str, object]:
        quality = result.config.quality
        return {
            "models": result.summary["provenance"]["model_hash"],
            "strategies": set(result.strategies),
            "veto or pulser flags": (quality.veto, quality.pulser),
            **{words: getattr(result.config, name) for name, words in _MUST_AGREE.items()},
        }

    for what, value in facts(first).items():
        if facts(other)[what] != value:
            raise HepselError(
                f"{first.folder} and {other.folder} were made with different {what}, so they "
                "cannot be added. Apply one model with the same options to all the files."
            )


def _link(source: Path, target: Path) -> None:
    if not source.is_file():
        raise HepselError(f"{source} is missing. Run its job again.")
    with write_atomically(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)


def merge(folders: Sequence[Path | str], output: Path | str, *, overwrite: bool = False) -> Result:
    """One result from several that were made with one model from different inputs."""
    results = [Result(folder) for folder in folders]
    if not results:
        raise HepselError("Nothing to merge. Name at least one output folder.")
    if any(result.folder.resolve() == Path(output).resolve() for result in results):
        raise HepselError(f"{output} is one of the folders to merge. Choose a new one with -o.")
    first = results[0]
    parts: dict[str, tuple[Result, Tally]] = {}
    histograms = book(first.config)
    for result in results:
        _refuse_unlike(first, result)
        for tally in (Tally(**item) for item in result.summary["inputs"]):
            if tally.fingerprint in parts:
                earlier = parts[tally.fingerprint]
                raise counted_twice(
                    f"{earlier[1].location} in {earlier[0].folder}",
                    f"{tally.location} in {result.folder}",
                )
            parts[tally.fingerprint] = result, tally
        try:
            add(histograms, result.histograms)
        except KeyError, ValueError:
            raise HepselError(
                f"{result.folder / 'spectra.root'} has a different binning or lacks a histogram. "
                "Run its job again."
            ) from None

    refuse_mixed_channels(tally for _, tally in parts.values())
    locations = [tally.location for _, tally in parts.values()]
    listed = (Skipped(**item) for result in results for item in result.summary["skipped"])
    skipped = [item for item in listed if item.location not in locations]
    config = first.config.model_copy(update={"files": locations, "model": "model"})
    job = Job(first.model, config)
    names = output_names({key: Path(tally.events_file).stem for key, (_, tally) in parts.items()})
    with claim_folder(output, ["merge", job.model.hash, sorted(parts)], overwrite) as folder:
        store_model(job, folder)
        for key, (result, tally) in parts.items():
            for part in ("events", "skim") if result.config.skim else ("events",):
                _link(result.folder / part / tally.events_file, folder / part / names[key])
        tallies = [replace(tally, events_file=names[key]) for key, (_, tally) in parts.items()]
        monitor = Monitor(job, "The merged spectrum", tolerant=True)
        monitor.check_spectrum(histograms)
        finish(job, folder, "merge", tallies, skipped, histograms, monitor.warnings)
    return Result(output)
