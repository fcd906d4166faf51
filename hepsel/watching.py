"""Follows a DAQ's folder and keeps a result current."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .analysis import applied_identity, applying, refuse_inputs_inside
from .catalogue import (
    Input,
    Skipped,
    describe_input,
    output_names,
    printable,
    refuse_mixed_channels,
)
from .console import log
from .errors import HepselError, WriteError
from .files import claim_folder, digest
from .job import Job
from .loop import HEAD_EVENTS, hash_head, process
from .model import Model
from .monitor import Monitor
from .parallel import default_workers
from .receipts import Tally, read_tallies, sum_receipts
from .result import Result
from .summary import finish, store_model

_DATA_SUFFIXES = {".root", ".bin", ".dat", ".csv", ".txt", ".npy"}


def _same_start(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)


class Watcher:
    """The state of a watched folder. All that matters of it is in the receipts on disk."""

    def __init__(self, job: Job, source: Path, folder: Path, pattern: str, settle_s: float) -> None:
        self._job, self._source, self._folder = job, source, folder
        self._pattern, self._settle_s = pattern, settle_s
        self._tallies = read_tallies(folder)
        self._bad: dict[str, Skipped] = {}
        self._handled = {t.location: (t.size_bytes, t.modified_ns) for t in self._tallies.values()}
        self._waiting: dict[str, tuple[Any, float]] = {}
        summary = Result(folder).summary if (folder / "summary.json").is_file() else {}
        self._published = digest([summary.get("inputs"), summary.get("skipped")])

    def _settled(self) -> Iterator[tuple[Path, Any]]:
        """Files that are new or have changed, and have since been left alone for long enough."""
        waiting = {}
        for path in sorted(self._source.glob(self._pattern)):
            is_data = self._pattern != "*" or path.suffix.lower() in _DATA_SUFFIXES
            if not is_data or path.name.startswith(".") or path.is_relative_to(self._folder):
                continue
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            state = status.st_size, status.st_mtime_ns
            if path.is_dir() or self._handled.get(str(path)) == state:
                continue
            earlier, since_s = self._waiting.get(str(path), (None, 0.0))
            since_s = since_s if earlier == state else time.monotonic()
            # The DAQ's clock may differ from ours, so either sign of rest will do.
            if max(time.monotonic() - since_s, time.time() - status.st_mtime) >= self._settle_s:
                yield path, state
            else:
                waiting[str(path)] = state, since_s
        self._waiting = waiting

    def _earlier_form(self, item: Input) -> Tally | None:
        """The tally of this file before it grew, under any name."""
        with item.open(self._job.config.input) as source:
            start = source.read(list(self._job.inputs), 0, min(HEAD_EVENTS, item.entries))
        head = hash_head(start, self._job)
        # A file's first events may be few at first, so compare as many as both have.
        return next((t for t in self._tallies.values() if _same_start(t.head, head)), None)

    def _take(self, path: Path, threads: int) -> None:
        item = describe_input(str(path), self._job.config, self._job.inputs)
        if known := self._tallies.get(item.fingerprint):
            if not Path(known.location).exists():
                self._tallies[item.fingerprint] = replace(known, location=item.location)
            return
        refuse_mixed_channels([*self._tallies.values(), item])
        earlier = self._earlier_form(item)
        if earlier and earlier.entries > item.entries:
            raise HepselError(f"{path} repeats a part of {earlier.location}, which is counted.")
        taken = [tally.events_file for tally in self._tallies.values()]
        name = output_names({item.fingerprint: item.stem}, taken)[item.fingerprint]
        tally = process(
            self._job, item, self._folder, earlier.events_file if earlier else name, threads
        )
        if earlier:
            del self._tallies[earlier.fingerprint]
        self._tallies[item.fingerprint] = tally
        log.info("%s: %d events", path.name, item.entries)

    def update(self, threads: int) -> bool:
        """Take the files that are ready, and say whether any others are still being written."""
        for path, state in self._settled():
            self._handled[str(path)] = state
            try:
                self._take(path, threads)
                self._bad.pop(str(path), None)
            except WriteError:
                raise
            except HepselError as error:
                # It may be only half-written: it is tried again when it changes.
                log.warning("Not taken: %s", error)
                self._bad[str(path)] = Skipped(printable(str(path)), str(error))
        self._publish()
        return bool(self._waiting)

    def _publish(self) -> None:
        tallies = sorted(self._tallies.values(), key=lambda tally: tally.location)
        skipped = [bad for location, bad in sorted(self._bad.items()) if Path(location).exists()]
        if not tallies or digest([tallies, skipped]) == self._published:
            return
        self._job.config.files = [tally.location for tally in tallies]
        histograms = sum_receipts(self._folder, tallies, self._job.config)
        # Stopping a DAQ's monitor helps nobody: a drift of the sum opens the report instead.
        monitor = Monitor(self._job, "The files together", tolerant=True)
        monitor.check_spectrum(histograms)
        finish(self._job, self._folder, "watch", tallies, skipped, histograms, monitor.warnings)
        self._published = digest([tallies, skipped])


def watch(
    model: Model | Path | str,
    folder: Path | str,
    output: Path | str,
    *,
    pattern: str = "*",
    settle_s: float = 5.0,
    poll_s: float = 1.0,
    once: bool = False,
    workers: int | None = None,
    **settings: Any,
) -> Result:
    """Apply a model to each file in ``folder`` once it has not changed for ``settle_s``.

    It runs until interrupted, or with ``once`` until the files that are there now are done.
    A file that grows later is processed again and replaces its earlier result.
    """
    folder, output = Path(folder).absolute(), Path(output).absolute()
    if not folder.is_dir():
        raise HepselError(f"{folder} is not a folder. Give the one that the DAQ writes to.")
    if folder.resolve() == output.resolve():
        raise HepselError(f"The result cannot go into {folder} itself. Choose another with -o.")
    refuse_inputs_inside(output, [str(folder)])
    job = applying(model, settings)
    with claim_folder(output, applied_identity(job)):
        store_model(job, output)
        watcher = Watcher(job, folder, output, pattern, settle_s)
        log.info("Watching %s; the report is %s", folder, output / "report.html")
        while watcher.update(workers or default_workers()) or not once:
            time.sleep(poll_s)
    if not (output / "summary.json").is_file():
        raise HepselError(f"{folder} has no usable file that matches `{pattern}`.")
    return Result(output)
