"""A trained model inside another program, such as a DAQ."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .analysis import applying
from .errors import HepselError
from .model import Model
from .monitor import Monitor


class Selector:
    """Classifies events in memory with the same steps, and the same results, as ``apply``.

    Quality cuts need a whole file, and are not made. It is safe on several threads at once.
    """

    def __init__(self, model: Model | Path | str, strategies: Sequence[str] | None = None) -> None:
        settings = {"strategies": strategies, "skim": [], "prescale": 0, "copy_branches": []}
        self._job = applying(model, settings)
        read = {column for step in self._job.steps for column in step.inputs.values()}
        self.needs = [c for c in self._job.inputs if c in read]
        """The input columns that the model reads."""
        self.strategy = self._job.config.default_strategy

    def _select(self, waveforms: Any, columns: dict[str, Any]) -> dict[str, Any]:
        if waveforms is not None:
            columns["waveform"] = waveforms
        for column in self.needs:
            if column not in columns:
                raise HepselError(f"This model needs `{column}`. Pass it as a keyword argument.")
        return self._job.select(columns)

    def batch(self, waveforms: Any = None, **columns: Any) -> dict[str, np.ndarray]:
        """The columns of the events file, for waveforms of shape (events, samples)."""
        chunk = self._select(_as_rows(waveforms), columns)
        return {name: chunk[name] for name in ("status", *self._job.scalars(chunk))}

    def one(self, waveform: Any = None, **columns: Any) -> dict[str, Any]:
        """The same for a single event, as plain numbers."""
        rows = {name: np.asarray(value)[None] for name, value in columns.items()}
        batch = self.batch(None if waveform is None else np.asarray(waveform)[None], **rows)
        return {name: values.item() for name, values in batch.items()}

    def check(self, waveforms: Any = None, **columns: Any) -> None:
        """Raise ``ModelMismatch`` if these events, ideally a thousand or more, have drifted."""
        chunk = self._select(_as_rows(waveforms), columns)
        Monitor(self._job, "These events", len(chunk["status"])).observe(chunk, 0)


def _as_rows(waveforms: Any) -> Any:
    if isinstance(waveforms, list | tuple):
        import awkward as ak

        same = len({len(row) for row in waveforms}) == 1
        waveforms = np.asarray(waveforms) if same else ak.Array(waveforms)
    if waveforms is not None and waveforms.ndim != 2:
        raise HepselError("Give `batch` an array (events, samples), and `one` a single waveform.")
    if isinstance(waveforms, np.ndarray) and not waveforms.dtype.isnative:
        return waveforms.astype(waveforms.dtype.newbyteorder("="))
    return waveforms
