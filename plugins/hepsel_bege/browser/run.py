"""An analysed run as the page sees it: plain records, and nothing about HTTP."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hepsel import HepselError, LabelStore, Result, Status

from ..anomalies import FAMILY
from .events import Events
from .marks import Marks
from .selection import Query, select
from .traces import Traces
from .waveforms import Waveforms

_KEPT_SELECTIONS = 16


class SelectionExpired(HepselError):
    """Newer selections have pushed this one out."""


class Run:
    """Selections are kept as they were made, so that labelling does not shift their events."""

    def __init__(self, result: Result, places: Sequence[Path] = ()) -> None:
        self._result = result
        self._waveforms = Waveforms(result, places)
        self.events = Events(result)
        self._waveforms.check()
        self.marks = Marks(LabelStore.of(result), self.events)
        self._traces = Traces(result.model)
        self._selections: dict[int, tuple[Query, np.ndarray]] = {}
        self._numbers = itertools.count(1)
        # Damaged labels are reported now, and the first event does not wait for compiled code.
        self.marks.having("labelled")
        self.details([int(np.argmax(self.events.good) or np.argmax(self.events.visible))])

    def description(self) -> dict[str, Any]:
        """What the page needs to build its controls."""
        events, detector = self.events, self._traces.detector
        counts = np.bincount(events.status[events.visible])
        scores = [f"score_{strategy}" for strategy in events.strategies]
        others = [name for name in events.columns if name not in (*scores, events.energy_column)]
        return {
            "name": self._result.folder.resolve().name,
            "events": int(counts.sum()),
            "files": len(events.inputs),
            "blinded": self._result.summary["blinded_keV"],
            "strategies": events.strategies,
            "default_strategy": self._result.default_strategy,
            "statuses": [[int(c), _status(c), int(counts[c])] for c in np.flatnonzero(counts)],
            "columns": scores + others,
            "energy_title": events.energy_title,
            "time_unit": "µs" if detector else "samples",
            "unit": "ADC" if detector and detector.whole_numbers else "input units",
            "polarity": detector.polarity if detector else 1,
            "kinds": list(FAMILY)[:10],
        }

    def select(self, query: Query) -> tuple[int, np.ndarray]:
        """A new selection's number and rows."""
        number, rows = next(self._numbers), select(self.events, self.marks, query)
        self._selections[number] = query, rows.astype(np.int32)
        for old in list(self._selections)[:-_KEPT_SELECTIONS]:
            self._selections.pop(old, None)
        return number, rows

    def selection(self, number: int) -> tuple[Query, np.ndarray]:
        found = self._selections.pop(number, None)
        if found is None:
            raise SelectionExpired("This selection has expired. Select again.")
        self._selections[number] = found
        return found

    def details(self, wanted: list[int]) -> list[dict[str, Any]]:
        """The numbers and curves of some events. One that cannot be read says why."""
        events, rows = self.events, self.events.checked(wanted)
        files, entries = events.input_of(rows).tolist(), events.entries[rows].tolist()
        records, problems = [], []
        for index, entry in zip(files, entries, strict=True):
            try:
                record, problem = self._waveforms.read(index, entry), None
            except HepselError as error:
                record, problem = np.zeros(0), str(error)
            records.append(record)
            problems.append(problem or (None if len(record) else "This record has no samples."))

        details = []
        for place, (row, traces) in enumerate(
            zip(rows, self._traces.describe(records), strict=True)
        ):
            numbers = {name: values[row] for name, values in events.columns.items()}
            numbers |= {n: v for n, v in traces["features"].items() if n not in numbers}
            numbers.pop(events.energy_column, None)
            verdicts = [
                [strategy, bool(passed[row]), _number(numbers.pop(f"score_{strategy}"))]
                for strategy, passed in events.passed.items()
            ]
            details.append(
                {
                    "row": int(row),
                    "file": events.file_name(files[place]),
                    "entry": entries[place],
                    "energy": _number(events.energy[row]),
                    "status": _status(events.status[row]),
                    "verdicts": verdicts,
                    "features": [[name, _number(value)] for name, value in numbers.items()],
                    "panels": traces["panels"],
                    "problem": problems[place],
                }
            )
        return details


def _status(code: Any) -> str:
    return Status.label(int(code)).replace("_", " ")


def _number(value: np.generic) -> Any:
    """JSON has no NaN."""
    return value.item() if np.isfinite(value) else None
