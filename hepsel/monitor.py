"""Lets the stages check that a file still looks like the run that they were trained on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .arrays import concatenate, row_count
from .errors import ModelMismatch, concerning
from .histograms import Histograms
from .job import Job
from .stage import Columns, Stage
from .step import Step, blaming

_WINDOW_EVENTS = 2000
_EVENTS_PER_WINDOW = 20_000
_MOST_WINDOWS = 5


class Monitor:
    """Shows the stages a few windows of events spread over one file, whatever the chunk size."""

    def __init__(self, job: Job, subject: str, entries: int = 0, tolerant: bool = False) -> None:
        self.warnings: list[str] = []
        self._job, self._subject = job, subject
        # A model trained on these very files is the best there is for them.
        self._tolerant = tolerant or job.config.allow_mismatch or not job.config.model
        self._steps = [step for step in job.steps if type(step.stage).check is not Stage.check]
        size = min(_WINDOW_EVENTS, entries)
        count = min(entries // _EVENTS_PER_WINDOW + 1, _MOST_WINDOWS)
        starts = np.linspace(0, entries - size, count).astype(int).tolist()
        self._windows = [(start, start + size) for start in starts]
        self._pieces: list[dict[str, Any]] = []

    def observe(self, chunk: Columns, start: int) -> None:
        """Take the next chunk, which begins at entry ``start``."""
        stop = start + row_count(chunk)
        while self._windows and self._windows[0][0] < stop:
            first, last = self._windows[0]
            rows = slice(max(first - start, 0), last - start)
            names = {name for step in self._steps for name in _columns(step).values()}
            self._pieces.append({name: chunk[name][rows] for name in {"status", *names}})
            if last > stop:
                return
            events = concatenate(self._pieces)
            del self._windows[0], self._pieces[:]
            for step in self._steps:
                with self._judging(step):
                    step.stage.check({own: events[name] for own, name in _columns(step).items()})

    def check_spectrum(self, histograms: Histograms) -> None:
        if "total" in histograms:
            for step in self._job.steps:
                with self._judging(step):
                    step.stage.check_spectrum(histograms["total"])

    @contextmanager
    def _judging(self, step: Step) -> Iterator[None]:
        try:
            with concerning(self._subject), blaming(step.stage):
                yield
        except ModelMismatch as error:
            if not self._tolerant:
                raise
            self.warnings.append(str(error))
            self._steps = [other for other in self._steps if other is not step]


def _columns(step: Step) -> dict[str, str]:
    return step.inputs | step.outputs | {"status": "status"}
