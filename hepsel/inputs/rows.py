"""Columns with a list of numbers in each row: 2-D where the lengths agree, else jagged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

# Python copies a few runs in less time than it takes to load the compiled code.
_FEW_RUNS, _FEW_BYTES = 16, 1 << 17


class Runs(NamedTuple):
    """Stretches of a uint8 buffer. Positions and sizes are int64 and count bytes."""

    buffer: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    given_away: bool = False
    """Whether they fill the buffer in order, and nothing else uses it."""


def gather(parts: Sequence[Runs], dtype: np.dtype) -> np.ndarray:
    """The numbers of type ``dtype`` in all the runs, as a new flat array in native byte order."""
    totals = [int(part.sizes.sum()) for part in parts]
    native, swap_width = dtype.newbyteorder("="), 1 if dtype.isnative else dtype.itemsize
    if len(parts) == 1 and parts[0].given_away and totals[0] >= _FEW_BYTES:
        from .copying import swap_in_place

        swap_in_place(parts[0].buffer, swap_width)
        return parts[0].buffer.view(native)
    out = np.empty(sum(totals) // dtype.itemsize, native)
    free = out
    for part, total in zip(parts, totals, strict=True):
        if len(part.starts) <= _FEW_RUNS and total < _FEW_BYTES:
            spans = zip(part.starts.tolist(), part.sizes.tolist(), strict=True)
            pieces = [part.buffer.data[start : start + size] for start, size in spans]
            free[: total // dtype.itemsize] = np.frombuffer(b"".join(pieces), dtype)
        else:
            from .copying import copy_runs

            copy_runs(part.buffer, part.starts, part.sizes, free.view(np.uint8), swap_width)
        free = free[total // dtype.itemsize :]
    return out


def fields_at(buffer: np.ndarray, positions: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The value of type ``dtype`` at each byte position, aligned or not."""
    count = max(len(buffer) - dtype.itemsize + 1, 0)
    return np.ndarray(count, f"V{dtype.itemsize}", buffer, strides=(1,))[positions].view(dtype)


def as_rows(values: np.ndarray, lengths: np.ndarray) -> Any:
    """Flat values cut into rows."""
    width = int(lengths[0]) if len(lengths) else 0
    if (lengths == width).all():
        return values.reshape(len(lengths), width)
    return _jagged(values, lengths)


def as_jagged(rows: Any) -> Any:
    """The rows as an awkward array of variable-length lists."""
    if not isinstance(rows, np.ndarray):
        return rows
    return _jagged(rows.reshape(-1), np.full(len(rows), rows.shape[1]))


def flatten_rows(rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """The flat values and the length of each row."""
    if isinstance(rows, np.ndarray):
        return rows.reshape(-1), np.full(len(rows), rows.shape[1])
    return ak.to_numpy(ak.flatten(rows)), ak.to_numpy(ak.num(rows))


def _jagged(values: np.ndarray, lengths: np.ndarray) -> Any:
    offsets = ak.index.Index64(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
    return ak.Array(ak.contents.ListOffsetArray(offsets, ak.contents.NumpyArray(values)))


def emptied(rows: Any, unwanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat values and the length of each row, once the unwanted ones are made empty."""
    values, lengths = flatten_rows(rows)
    starts = (np.cumsum(lengths) - lengths) * values.itemsize
    lengths = np.where(unwanted, 0, lengths)
    runs = Runs(values.view(np.uint8), starts, lengths * values.itemsize)
    return gather([runs], values.dtype), lengths


def blank_rows(rows: Any, unwanted: np.ndarray) -> Any:
    """Zeros in the unwanted rows, which take the length of the others so as to stay regular."""
    if isinstance(rows, np.ndarray):
        rows[unwanted] = 0
        return rows
    kept, lengths = emptied(rows, unwanted)
    wanted = as_rows(kept, lengths[~unwanted])
    if not isinstance(wanted, np.ndarray):
        return as_rows(kept, lengths)
    out = np.zeros((len(lengths), wanted.shape[1]), kept.dtype)
    out[~unwanted] = wanted
    return out
