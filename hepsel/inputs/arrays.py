"""Waveforms from a notebook: NumPy arrays and .npy files."""

import io
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import xxhash
from numpy.lib import format as npy

from ..errors import HepselError
from .file import InputFile, blaming, damaged
from .roles import check_length, type_name
from .source import InputOptions
from .stored import FileSource, StoredSource

_LARGEST_HEADER_BYTES = 1 << 16


class _NumpySource(StoredSource):
    """(events, samples), (events, channels, samples), one waveform, or named fields."""

    def _describe(
        self, location: str, options: InputOptions, dtype: np.dtype, shape: tuple[int, ...]
    ) -> None:
        fields = {name: dtype[name] for name in dtype.names or ()}
        numeric = all(field.base.kind in "biuf" for field in fields.values() or [dtype])
        if not numeric or len(shape) not in ((1,) if fields else (2, 3)):
            raise HepselError(
                f"{location} holds {dtype} in the shape {shape}. "
                "Give an array of numbers in the shape (events, samples)."
            )
        check_length(location, 0 if fields else shape[-1])
        types = {name: type_name(_usable(f.base).name, f.shape) for name, f in fields.items()}
        stored = types or {"waveform": type_name(_usable(dtype).name, shape[1:])}
        super().__init__(location, options, shape[0], stored, dtype.itemsize * math.prod(shape[1:]))

    @staticmethod
    def _columns(rows: np.ndarray, names: Sequence[str], copy: bool | None) -> dict[str, Any]:
        columns = {name: rows[name] if rows.dtype.names else rows for name in names}
        return {n: np.array(c, _usable(c.dtype), copy=copy, order="C") for n, c in columns.items()}


def _usable(dtype: np.dtype) -> np.dtype:
    """Native byte order, and a width of float that ROOT and numba have."""
    size = min(max(dtype.itemsize, 4), 8) if dtype.kind == "f" else dtype.itemsize
    return np.dtype(f"{dtype.kind}{size}")


def _with_event_axis(dtype: np.dtype, shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, *shape) if len(shape) == 1 and not dtype.names else shape


class ArraySource(_NumpySource):
    format = "NumPy array"

    def __init__(self, array: np.ndarray, options: InputOptions) -> None:
        self._array = array.reshape(_with_event_axis(array.dtype, array.shape))
        self._describe("array", options, array.dtype, self._array.shape)

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        return self._columns(self._array[start:stop], names, copy=True)

    def digest(self) -> str:
        hasher = xxhash.xxh3_128(ascii(self.stored).encode())
        for start, stop in pairwise(self.boundaries()):
            hasher.update(self._array[start:stop].tobytes())
        return hasher.hexdigest()


class NpySource(_NumpySource, FileSource):
    format = "NumPy file"

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return head.startswith(npy.MAGIC_PREFIX)

    def __init__(self, location: str, options: InputOptions) -> None:
        self.file = InputFile(location)
        head = io.BytesIO(self.file.read(0, min(self.file.size, _LARGEST_HEADER_BYTES)).data)
        with blaming(location):
            is_first_version = npy.read_magic(head) == (1, 0)
            read_header = (
                npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            )
            shape, self._by_column, self._dtype = read_header(head)
        self._dimensions, self._offset = _with_event_axis(self._dtype, shape), head.tell()
        self._describe(location, options, self._dtype, self._dimensions)
        needed = self._offset + math.prod(shape) * self._dtype.itemsize
        if self.file.size != needed or min(shape) < 0:
            raise damaged(location, f"it has {self.file.size:,} bytes, not {needed:,}")

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        shape, size = (stop - start, *self._dimensions[1:]), self._dtype.itemsize
        numbers = math.prod(shape[1:])
        if self._by_column:  # A transposed array keeps each sample of all the events together.
            firsts = range(self._offset, self.file.size, self.entries * size)
            ranges = [(first + start * size, first + stop * size) for first in firsts]
        else:
            ranges = [(self._offset + start * numbers * size, self._offset + stop * numbers * size)]
        data = np.empty(math.prod(shape) * size, np.uint8)
        self.file.fill(data, ranges)
        rows = data.view(self._dtype).reshape(shape, order="F" if self._by_column else "C")
        return self._columns(rows, names, copy=None)
