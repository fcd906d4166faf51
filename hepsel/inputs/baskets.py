"""Read a TTree branch of numbers straight from its baskets, many baskets at a time.

A basket is a key and then a payload, which may be compressed in blocks. The payload holds the
entries and, where their sizes vary, a table of where each one starts.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from . import compression
from .file import InputFile, scratch
from .recent import Recent
from .rows import Runs, as_jagged, as_rows, fields_at, gather

_KEY_START = np.dtype(
    [("stored", ">i4"), ("version", ">i2"), ("unpacked", ">i4"), ("date", ">u4"), ("key", ">i2")]
)
_KEY_END = np.dtype([("entries", ">i4"), ("last", ">i4"), ("flag", "u1")])
_INT = np.dtype(">i4")
_SKIPPED_GAP_BYTES = 8 << 10  # Reading through a smaller gap is cheaper than a second call.


class Layout(NamedTuple):
    """How one entry is stored."""

    dtype: np.dtype
    shape: tuple[int, ...] | None
    """None for a list of variable length."""
    header_bytes: int = 0
    """What precedes a list's numbers. From four bytes on, it ends with their count."""
    nested: bool = False
    """Whether the list holds lists, each of which starts with its count."""


class _Keys(NamedTuple):
    """Sizes in bytes, for each of several baskets."""

    key: np.ndarray
    stored: np.ndarray
    unpacked: np.ndarray
    data: np.ndarray
    """The entries without the table that follows them."""


class _Opened(NamedTuple):
    """A basket that is read in parts."""

    keys: _Keys
    file_edges: np.ndarray
    payload_edges: np.ndarray
    """Where each compressed block starts and the last one ends: only 0 if there are none."""


class BasketReader:
    """Reads any range of one branch. Raises ValueError where the baskets contradict themselves."""

    def __init__(self, file: InputFile, branch: Any, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self._embedded = branch.embedded_baskets
        written = branch.num_baskets - len(self._embedded)
        self._seeks = branch.member("fBasketSeek")[:written].astype(np.int64)
        self._sizes = branch.member("fBasketBytes")[:written].astype(np.int64)
        self._edges = np.array(branch.entry_offsets, np.int64)
        self._entry_bytes = layout.dtype.itemsize * int(np.prod(layout.shape or ()))
        self._opened, self._tables, self._blocks = Recent(2), Recent(2), Recent(3)
        inside = (self._seeks > 0) & (self._sizes > 0) & (self._seeks + self._sizes <= file.size)
        if not inside.all() or (np.diff(self._edges) < 0).any():
            raise ValueError(f"the baskets of `{branch.name}` lie outside the file")

    def read(self, start: int, stop: int) -> Any:
        dtype, shape, _, nested = self._layout
        parts = self._parts(start, stop) if start < stop else []
        if shape is not None:
            return gather(parts, dtype).reshape(stop - start, *shape)
        lists = [(self._inner_lists if nested else self._without_headers)(part) for part in parts]
        sizes = _joined(part.sizes for part in lists)
        rows = as_rows(gather(lists, dtype), sizes // dtype.itemsize)
        return ak.unflatten(as_jagged(rows), _joined(map(self._counts, parts))) if nested else rows

    def _parts(self, start: int, stop: int) -> list[Runs]:
        edges = self._edges
        if stop > edges[-1]:
            raise ValueError("a branch has fewer entries than its tree")
        first, end = int(edges.searchsorted(start, "right")) - 1, int(edges.searchsorted(stop))
        whole_first = first + int(edges[first] < start)
        whole_end = max(min(end - int(edges[end] > stop), len(self._seeks)), whole_first)

        def part(index: int) -> list[Runs]:
            low, high = max(start, edges[index]), min(stop, edges[index + 1])
            return self._part(index, int(low - edges[index]), int(high - edges[index]))

        # Last first: by then the thread on the chunk before has unpacked the basket that we share.
        after = [runs for index in range(whole_end, end) for runs in part(index)]
        whole = [self._whole(whole_first, whole_end)] if whole_first < whole_end else []
        before = [runs for index in range(first, whole_first) for runs in part(index)]
        return [*before, *whole, *after]

    def _whole(self, first: int, end: int) -> Runs:
        buffer, positions = self._fetch(self._seeks[first:end], self._sizes[first:end])
        keys = self._keys(buffer, positions, first, end)
        positions = positions + keys.key
        packed = bool((keys.stored != keys.unpacked).any())
        # Payloads of numbers alone are unpacked where they stay, which spares a pass over memory.
        given_away = packed and bool((keys.data == keys.unpacked).all())
        if packed:
            size = int(keys.unpacked.sum())
            out = np.empty(size, np.uint8) if given_away else scratch("unpacked", size)
            buffer, positions = out, _unpack(buffer, positions, keys, out)
        if self._layout.shape is not None:
            return Runs(buffer, positions, keys.data, given_away)
        counts = np.diff(self._edges[first : end + 1])
        ends = np.cumsum(counts)
        tables = positions + keys.data + _INT.itemsize * (1 - (ends - counts))
        offsets = fields_at(
            buffer, tables.repeat(counts) + _INT.itemsize * np.arange(ends[-1]), _INT
        )
        starts = offsets + (positions - keys.key).repeat(counts)
        stops = np.roll(starts, -1)
        filled = counts > 0
        stops[ends[filled] - 1] = (positions + keys.data)[filled]
        if (starts[(ends - counts)[filled]] != positions[filled]).any():
            raise ValueError("a basket's table of entries is wrong")
        return Runs(buffer, starts, stops - starts)

    def _fetch(self, seeks: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The stored baskets in one buffer, and where each starts in it."""
        gaps = seeks[1:] - (seeks + sizes)[:-1]
        joined = (gaps >= 0) & (gaps <= _SKIPPED_GAP_BYTES)
        spans = sizes + np.append(gaps * joined, 0)
        ends = np.cumsum(spans)
        starts, stops = seeks[np.append(True, ~joined)], (seeks + sizes)[np.append(~joined, True)]
        buffer = scratch("stored", int(ends[-1]))
        self._file.fill(buffer, list(zip(starts.tolist(), stops.tolist(), strict=True)))
        return buffer, ends - spans

    def _keys(self, buffer: np.ndarray, positions: np.ndarray, first: int, end: int) -> _Keys:
        head = fields_at(buffer, positions, _KEY_START)
        key, stored, unpacked = (head[n].astype(np.int64) for n in ("key", "stored", "unpacked"))
        tail = fields_at(buffer, positions + key - _KEY_END.itemsize, _KEY_END)
        counts, data = np.diff(self._edges[first : end + 1]), tail["last"] - key
        if self._layout.shape is None:
            fits = (data >= 0) & (data + _INT.itemsize * (counts + 1) <= unpacked)
        else:
            fits = (data == counts * self._entry_bytes) & (data <= unpacked)
        sound = fits & (stored == self._sizes[first:end]) & (tail["entries"] == counts)
        if not sound.all():
            entry = self._edges[first + sound.argmin()]
            raise ValueError(f"the basket at entry {entry:,} contradicts the tree")
        return _Keys(key, stored - key, unpacked, data)

    def _part(self, index: int, low: int, high: int) -> list[Runs]:
        """Some entries of one basket, of which only the blocks that hold them are unpacked."""
        if self._layout.shape is not None:
            edges = np.arange(low, high + 1) * self._entry_bytes
        else:
            edges = self._tables.get(index, self._table, index)[low : high + 1]
        is_written = index < len(self._seeks)
        borders = self._opened.get(index, self._open, index).payload_edges if is_written else [0]
        # An entry that spans two blocks is joined on its own, so the others need no extra copy.
        beyond = edges.searchsorted(borders, "right")
        cuts = np.unique(np.clip([0, *(beyond - 1), *beyond, high - low], 0, high - low))
        spans = list(pairwise(cuts.tolist()))
        return [self._runs(index, edges[first : end + 1]) for first, end in spans[::-1]][::-1]

    def _runs(self, index: int, edges: np.ndarray) -> Runs:
        buffer = self._payload(index, int(edges[0]), int(edges[-1]))
        return Runs(buffer, edges[:-1] - edges[0], np.diff(edges))

    def _table(self, index: int) -> np.ndarray:
        if index >= len(self._seeks):
            return self._embedded[index - len(self._seeks)].byte_offsets.astype(np.int64)
        keys = self._opened.get(index, self._open, index).keys
        start = int(keys.data[0]) + _INT.itemsize
        count = int(self._edges[index + 1] - self._edges[index])
        offsets = self._payload(index, start, start + _INT.itemsize * count).view(_INT)
        edges = np.append(offsets - keys.key, keys.data)
        if edges[0] or (np.diff(edges) < 0).any():
            raise ValueError("a basket's table of entries is wrong")
        return edges

    def _open(self, index: int) -> _Opened:
        seek, size = int(self._seeks[index]), int(self._sizes[index])
        head = self._file.read(seek, seek + min(size, 1 << 15))
        keys = self._keys(head, np.zeros(1, np.int64), index, index + 1)
        stored, unpacked = [seek + int(keys.key[0])], [0]
        while keys.stored != keys.unpacked and stored[-1] < seek + size:
            header = self._file.read(stored[-1], stored[-1] + compression.HEADER_BYTES)
            block = compression.read_header(header.data)
            stored.append(stored[-1] + block.stored)
            unpacked.append(unpacked[-1] + block.unpacked)
            if not block.unpacked or (stored[-1] >= seek + size and unpacked[-1] != keys.unpacked):
                raise ValueError("a compressed block has impossible sizes")
        return _Opened(keys, np.array(stored), np.array(unpacked))

    def _payload(self, index: int, start: int, stop: int) -> np.ndarray:
        if index >= len(self._seeks):
            return self._embedded[index - len(self._seeks)].data[start:stop].copy()
        _, stored, unpacked = self._opened.get(index, self._open, index)
        if start == stop:
            return np.empty(0, np.uint8)
        if len(stored) == 1:
            return self._file.read(int(stored[0]) + start, int(stored[0]) + stop)
        pieces = []
        first, end = unpacked.searchsorted(start, "right") - 1, unpacked.searchsorted(stop)
        for at in range(first, end):
            size = unpacked[at + 1] - unpacked[at]
            block = self._blocks.get(stored[at], self._block, stored[at], stored[at + 1], size)
            pieces.append(block[max(start - unpacked[at], 0) : stop - unpacked[at]])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _block(self, start: int, stop: int, size: int) -> np.ndarray:
        stored = scratch("block", int(stop - start))
        self._file.fill(stored, [(int(start), int(stop))])
        unpacked = np.empty(size, np.uint8)
        compression.decompress_into(stored.data, unpacked.data)
        return unpacked

    def _without_headers(self, part: Runs) -> Runs:
        dtype, _, header, _ = self._layout
        starts, sizes = part.starts + header, part.sizes - header
        sound = (sizes >= 0).all() and not (sizes % dtype.itemsize).any()
        if sound and header >= _INT.itemsize:
            sound = (self._counts(part) == sizes // dtype.itemsize).all()
        if not sound:
            raise ValueError("an entry's length contradicts its size")
        return Runs(part.buffer, starts, sizes)

    def _counts(self, part: Runs) -> np.ndarray:
        return fields_at(part.buffer, part.starts + self._layout.header_bytes - _INT.itemsize, _INT)

    def _inner_lists(self, part: Runs) -> Runs:
        """Steps through all the entries at once, from each inner list to the next."""
        counts, at = self._counts(part), part.starts + self._layout.header_bytes
        if ((counts < 0) | (counts > part.sizes // _INT.itemsize)).any():
            raise ValueError("an entry's length contradicts its size")
        firsts = np.cumsum(counts) - counts
        starts, sizes = np.empty((2, counts.sum()), np.int64)
        for place in range(counts.max(initial=0)):
            has = counts > place
            lengths = fields_at(part.buffer, at[has], _INT).astype(np.int64)
            lists = firsts[has] + place
            starts[lists] = at[has] + _INT.itemsize
            sizes[lists] = lengths * self._layout.dtype.itemsize
            at[has] = starts[lists] + sizes[lists]
        if (at != part.starts + part.sizes).any():
            raise ValueError("an entry's length contradicts its size")
        return Runs(part.buffer, starts, sizes)


def _joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *arrays])


def _unpack(stored: np.ndarray, positions: np.ndarray, keys: _Keys, out: np.ndarray) -> np.ndarray:
    """Put the payloads one after another into ``out``, and return where each starts."""
    starts = np.cumsum(keys.unpacked) - keys.unpacked
    source, target = stored.data, out.data
    baskets = np.column_stack([positions, keys.stored, starts, keys.unpacked])
    for at, size, to, unpacked in baskets.tolist():
        if size == unpacked:
            target[to : to + size] = source[at : at + size]
        else:
            compression.decompress_into(source[at : at + size], target[to : to + unpacked])
    return starts
