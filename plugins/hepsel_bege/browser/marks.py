"""The folder's labels, by row of the run on show."""

import threading

import numpy as np

from hepsel import HepselError, Label, LabelStore

from .events import Events

MAX_AT_ONCE = 100_000
"""Training reads every labelled event into memory."""
_CODES = {name: code for code, name in enumerate(["", *Label.CHOICES])}


class Marks:
    """Follows the store, which other tabs and other processes write to as well."""

    def __init__(self, store: LabelStore, events: Events) -> None:
        self.store, self._events = store, events
        self._inputs = {item["fingerprint"]: index for index, item in enumerate(events.inputs)}
        self._codes = np.zeros(len(events), np.uint8)
        self._revision, self._lock = 0, threading.Lock()

    def changes(self, since: int) -> tuple[int, list[tuple[int, Label]]]:
        """The store's revision, and the rows whose label changed after an earlier one."""
        revision, labels = self.store.changes(since)
        events, changed = self._events, []
        for label in labels:
            index = self._inputs.get(label.fingerprint)
            if index is not None and label.entry < events.inputs[index]["entries"]:
                changed.append((int(events.offsets[index]) + label.entry, label))
        return revision, [(row, label) for row, label in changed if events.visible[row]]

    def having(self, label: str) -> np.ndarray:
        """A mask of the rows with that label, or of the ``labelled`` or ``unlabelled`` ones."""
        with self._lock:
            self._revision, changed = self.changes(self._revision)
            for row, mark in changed:
                self._codes[row] = _CODES[mark.label]
            if label in _CODES:
                return self._codes == _CODES[label]
            return (self._codes > 0) == (label == "labelled")

    def give(self, rows: np.ndarray, label: str, kind: str, random: bool) -> int:
        """Save one label for all of the rows, and return the action's number."""
        if not 0 < len(rows) <= MAX_AT_ONCE:
            raise HepselError(
                f"{len(rows):,} events are selected. Label from 1 to {MAX_AT_ONCE:,} at once."
            )
        events = self._events
        indices = events.input_of(rows).tolist()
        files = {i: (events.inputs[i]["fingerprint"], events.file_name(i)) for i in set(indices)}
        kind = " ".join(kind.split()) if label == "anomalous" else ""
        return self.store.add(
            Label(files[index][0], entry, label, kind, random, files[index][1])
            for index, entry in zip(indices, events.entries[rows].tolist(), strict=True)
        )
