"""The numbers of a run's events, in memory. A row counts over all inputs in order."""

from pathlib import PurePosixPath

import numpy as np

from hepsel import HepselError, Result, Status, held_apart

MAX_EVENTS = 30_000_000
_LOWEST_SCORE = -1e29
"""Events that could not be scored lie below."""


class Events:
    """Read once, so that a new analysis in the same folder cannot mix with the one on show."""

    def __init__(self, result: Result) -> None:
        self.inputs = result.summary["inputs"]
        self.offsets = np.cumsum([0, *(item["entries"] for item in self.inputs)])
        if self.offsets[-1] > MAX_EVENTS:
            raise HepselError(
                f"{result.folder} has {self.offsets[-1]:,} events, and the browser holds up to "
                f"{MAX_EVENTS:,}. Apply its model to fewer files, and browse those."
            )
        columns = result.events() if self.offsets[-1] else {"status": np.zeros(0, np.uint8)}
        self.status = columns.pop("status")
        self.strategies = result.strategies
        self.passed = {s: columns.pop(f"pass_{s}").astype(bool) for s in self.strategies}
        self.columns = {n: v for n, v in columns.items() if v.ndim == 1 and v.dtype.kind in "biuf"}
        for strategy in self.strategies:
            scores = self.columns[f"score_{strategy}"]
            scores[scores < _LOWEST_SCORE] = np.nan

        spectrum = result.config.spectrum
        named = spectrum is not None and spectrum.column in self.columns
        self.energy_column = spectrum.column if spectrum and named else "entry"
        self.energy_title = (spectrum.label or spectrum.column) if spectrum and named else "Entry"
        self.entries = np.concatenate(
            [np.arange(i["entries"], dtype=np.int32) for i in self.inputs]
        )
        self.energy = self.columns.get(self.energy_column, self.entries)

        self.visible = ~np.isin(self.status, [Status.BLINDED, Status.OTHER_CHANNEL])
        if blinded := result.summary["blinded_keV"]:
            # Vetoed events keep their own status, and would still show what the range holds.
            self.visible &= ~((self.energy >= blinded[0]) & (self.energy < blinded[1]))
        if not self.visible.any():
            raise HepselError(f"{result.folder} has no events to show. Check its report.")
        self.good = self.visible & (self.status == Status.GOOD)
        self.held_apart = held_apart(self.entries)

    def __len__(self) -> int:
        return len(self.status)

    def column(self, name: str) -> np.ndarray:
        if name not in self.columns:
            raise HepselError(f"The run has no column `{name}`.")
        return self.columns[name]

    def verdicts(self, strategy: str | None) -> np.ndarray:
        """Which events a strategy accepts. Without one, those are the good ones."""
        if strategy is not None and strategy not in self.passed:
            raise HepselError(f"The run has no strategy `{strategy}`.")
        return self.good if strategy is None else self.passed[strategy]

    def checked(self, rows: list[int]) -> np.ndarray:
        """Rows that a page has asked for, unless one is hidden or outside the run."""
        for row in rows:
            if not (0 <= row < len(self) and self.visible[row]):
                raise HepselError(f"The run has no event {row} to show.")
        return np.array(rows, np.int64)

    def input_of(self, rows: np.ndarray) -> np.ndarray:
        """The place in ``inputs`` of each row's file."""
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def file_name(self, index: int) -> str:
        return PurePosixPath(self.inputs[index]["location"]).name
