"""The event loop: one input in, its events file, skim and histograms out."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import take
from .catalogue import Input
from .errors import concerning
from .files import write_atomically
from .histograms import book, fill
from .inputs import TreeWriter
from .job import Job
from .monitor import Monitor
from .parallel import on_threads
from .quality import Clock, Gate
from .receipts import Tally, output_bytes, write_receipt
from .stage import Columns
from .status import Status
from .step import NO_SCORE

TREE = "hepsel"
HEAD_EVENTS = 4


def process(
    job: Job,
    item: Input,
    folder: Path,
    name: str,
    threads: int = 1,
    chunk_events: int | None = None,
    advance: Callable[[int], None] | None = None,
) -> Tally:
    """Write ``events/<name>``, the skim if there is one, and last the receipt."""
    config = job.config
    histograms, clock, monitor = book(config), Clock(), Monitor(job, item.location, item.entries)
    statuses, counts = np.zeros(256, np.int64), Counter[str]()
    seconds: Counter[str] = Counter()
    head = ""

    with ExitStack() as stack, concerning(item.location):
        source = stack.enter_context(item.open(config.input))
        gate = Gate(source, config.quality)
        timed = ["time_s"] if "time_s" in source.columns else []
        carried = [c for c in ("time_s", "channel", "flags") if c in source.columns]
        names = list(dict.fromkeys([*job.inputs, *carried]))
        trees = {}
        for part in ("events", "skim") if config.skim else ("events",):
            path = stack.enter_context(write_atomically(folder / part / name))
            trees[part] = stack.enter_context(TreeWriter(path, TREE))

        def work(span: tuple[int, int]) -> tuple[int, dict[str, Any], dict[str, float]]:
            spent: dict[str, float] = {}
            return span[0], job.select(gate.read(names, *span), spent), spent

        edges = [edge for edge in source.boundaries(chunk_events) if edge < item.entries]
        spans = list(itertools.pairwise([*edges, item.entries]))
        chunks = on_threads(work, spans, min(threads, len(spans)))
        stack.callback(chunks.close)
        for start, chunk, spent in chunks:
            if start < HEAD_EVENTS:
                head += hash_head(take(chunk, slice(HEAD_EVENTS - start)), job)
            monitor.observe(chunk, start)
            written = ["status", *job.scalars(chunk), *carried, *job.kept_inputs]
            trees["events"].extend({column: chunk[column] for column in written})
            if config.skim:
                trees["skim"].extend(_skimmed(job, chunk, written, start))
            fill(histograms, config, chunk)
            statuses += np.bincount(chunk["status"], minlength=len(statuses))
            counts.update(_counts(job, chunk))
            seconds.update(spent)
            if timed:
                clock.tick(chunk["time_s"], chunk["status"])
            if advance:
                advance(len(chunk["status"]))
        monitor.check_spectrum(histograms)

    accepted = {strategy: counts.pop(f"pass_{strategy}") for strategy in config.strategy_names}
    notes = [f"{count} good events have no number in `{c}`" for c, count in counts.items() if count]
    if clock.broken:
        notes.append("its timestamps jump back or are missing, so its live time is unknown")
    tally = Tally(
        item.location,
        item.fingerprint,
        item.entries,
        item.size_bytes,
        item.modified_ns,
        name,
        head,
        item.channel,
        bool(timed),
        {Status.label(code): int(statuses[code]) for code in np.flatnonzero(statuses).tolist()},
        accepted,
        gate.live_time_s(clock),
        output_bytes(folder, name),
        dict(seconds),
        monitor.warnings + [f"{item.location}: {note}." for note in notes],
    )
    write_receipt(folder, tally, histograms)
    return tally


def hash_head(events: Columns, job: Job) -> str:
    """A short hash of each event's input columns, end to end."""
    rows = zip(*(events[name].tolist() for name in sorted(job.inputs)), strict=True)
    return "".join(hashlib.sha256(repr(row).encode()).hexdigest()[:10] for row in rows)


def _counts(job: Job, chunk: Columns) -> dict[str, int]:
    """Accepted events, and good events that lack a score or a place in the spectrum."""
    good, counts = chunk["status"] == 0, {}
    for strategy in job.config.strategy_names:
        counts[f"pass_{strategy}"] = int(np.count_nonzero(chunk[f"pass_{strategy}"]))
        counts[f"score_{strategy}"] = int(np.sum(good & (chunk[f"score_{strategy}"] == NO_SCORE)))
    if job.config.spectrum and (column := job.config.spectrum.column) in job.scalars(chunk):
        counts[column] = int(np.sum(good & np.isnan(chunk[column])))
    return counts


def _skimmed(job: Job, chunk: Columns, written: list[str], start: int) -> dict[str, Any]:
    """The accepted events and every n-th of the rest, each with the number that it stands for."""
    config = job.config
    entry = start + np.arange(len(chunk["status"]))
    strategy = config.default_strategy
    accepted = chunk[f"pass_{strategy}"] if strategy else chunk["status"] == 0
    kept = accepted
    if config.prescale:
        # Scrambled entry numbers cannot fall in step with a pulser or with alternating channels.
        scrambled = (entry.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)
        sampled = scrambled % np.uint64(config.prescale) == 0
        kept = accepted | (sampled & (chunk["status"] != Status.BLINDED))
    prescale = np.where(accepted, 1, config.prescale).astype(np.int32)
    columns = {column: chunk[column] for column in [*written, *config.skim]}
    return take(columns | {"entry": entry, "prescale": prescale}, kept)
