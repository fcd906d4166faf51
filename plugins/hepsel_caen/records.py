"""Binary files of records, each a fixed head and then its samples."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepsel.inputs import (
    MAX_SAMPLES,
    InputFile,
    Runs,
    as_rows,
    check_length,
    damaged,
    fields_at,
    gather,
)

MAX_BOARD_OR_CHANNEL = 255  # Larger numbers show that a head is not where it should be.
_ALWAYS_WALKED_BYTES = 8 << 20
_WALKED_BLOCK_BYTES = 4 << 20
_PROBED_RECORDS = 64


@dataclass(frozen=True)
class Framing:
    """The layout of a record. Its size is in the head's field ``count`` (samples) or ``size``
    (bytes, head included), or else it always has ``fixed_samples``."""

    head: np.dtype
    sample: np.dtype
    fixed_samples: int = 0

    @property
    def fields(self) -> tuple[str, ...]:
        return self.head.names or ()

    def samples(self, heads: np.ndarray) -> np.ndarray:
        """The samples after each head, or -1 where the head is impossible."""
        if "count" in self.fields:
            samples = heads["count"].astype(np.int64)
        elif "size" in self.fields:
            sample_bytes = heads["size"].astype(np.int64) - self.head.itemsize
            samples, spare = np.divmod(sample_bytes, self.sample.itemsize)
            samples[spare != 0] = -1
        else:
            samples = np.full(len(heads), self.fixed_samples)
        if "channel" in self.fields:
            samples[np.maximum(heads["board"], heads["channel"]) > MAX_BOARD_OR_CHANNEL] = -1
        return samples

    def record_bytes(self, samples: Any) -> Any:
        return self.head.itemsize + samples * self.sample.itemsize


class Records:
    """Finds the records of a file and reads ranges of them.

    A large file whose records have one size, wherever it is probed, is opened without being
    read. Each head is checked when its record is.
    """

    def __init__(self, file: InputFile, framing: Framing, first_byte: int = 0) -> None:
        self.file, self.framing, self._first_byte = file, framing, first_byte
        self._edges: np.ndarray | None = None
        self._stride = self._common_size()
        if self._stride:
            self.count = (file.size - first_byte) // self._stride
        else:
            self._edges = self._walk()
            self.count = len(self._edges) - 1

    @property
    def mean_bytes(self) -> float:
        return self.file.size / max(self.count, 1)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        """Fields of the heads, and the samples as ``waveform``."""
        if self._edges is None:
            return self._read_equal(names, start, stop)
        edges = self._edges[start : stop + 1]
        framing, starts = self.framing, edges[:-1] - edges[0]
        buffer = self.file.read(int(edges[0]), int(edges[-1]), reuse=True)
        heads = self._heads(buffer, starts)
        samples = framing.samples(heads)
        self._check(framing.record_bytes(samples) == np.diff(edges), start)
        out = {name: heads[name].copy() for name in names if name != "waveform"}
        if "waveform" in names:
            runs = Runs(buffer, starts + framing.head.itemsize, samples * framing.sample.itemsize)
            out["waveform"] = as_rows(gather([runs], framing.sample), samples)
        return out

    def _read_equal(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        """Records of one size are an array as they lie."""
        head, sample = self.framing.head, self.framing.sample
        length = (self._stride - head.itemsize) // sample.itemsize
        low, high = (self._first_byte + self._stride * event for event in (start, stop))
        record = np.dtype([("head", head), ("waveform", sample, (length,))])
        records = self.file.read(low, high, reuse=True).view(record)
        heads = records["head"]
        self._check(self.framing.samples(heads) == length, start)
        return {name: (records if name == "waveform" else heads)[name].copy() for name in names}

    def _check(self, is_sound: np.ndarray, first_event: int) -> None:
        if not is_sound.all():
            event = first_event + is_sound.argmin()
            raise damaged(self.file.location, f"event {event:,} has a wrong head")

    def _heads(self, buffer: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if not self.framing.fields:
            return np.empty(len(starts), self.framing.head)
        return fields_at(buffer, starts, self.framing.head)

    def _samples_at(self, offsets: list[int]) -> np.ndarray:
        size = self.framing.head.itemsize
        buffer = np.empty(size * len(offsets), np.uint8)
        self.file.fill(buffer, [(offset, offset + size) for offset in offsets])
        return self.framing.samples(self._heads(buffer, size * np.arange(len(offsets))))

    def _common_size(self) -> int:
        size = self.file.size - self._first_byte
        if size <= _ALWAYS_WALKED_BYTES:
            return 0
        samples = int(self._samples_at([self._first_byte])[0])
        stride = self.framing.record_bytes(samples)
        if not 0 <= samples <= MAX_SAMPLES or size % stride:
            return 0
        probes = np.linspace(0, size // stride - 1, _PROBED_RECORDS, dtype=np.int64)
        return stride * bool(
            (self._samples_at(list(self._first_byte + probes * stride)) == samples).all()
        )

    def _walk(self) -> np.ndarray:
        """Where each record starts and the last one ends."""
        file, framing = self.file, self.framing
        edges = array("q", [self._first_byte])
        while (offset := edges[-1]) < file.size:
            if offset + framing.head.itemsize > file.size:
                raise damaged(file.location, f"it ends inside event {len(edges) - 1:,}")
            block = file.read(offset, min(offset + _WALKED_BLOCK_BYTES, file.size), reuse=True)
            starts = self._starts_in(block)
            samples = framing.samples(self._heads(block, starts))
            self._check(samples >= 0, len(edges) - 1)
            check_length(file.location, samples.max())
            edges.frombytes((offset + starts + framing.record_bytes(samples)).tobytes())
        if edges[-1] > file.size:
            raise damaged(file.location, f"it ends inside event {len(edges) - 2:,}")
        return np.frombuffer(edges, np.int64)

    def _starts_in(self, block: np.ndarray) -> np.ndarray:
        """The records whose heads are in a block that starts with one."""
        framing = self.framing
        end = len(block) - max(framing.head.itemsize, 1) + 1
        first = framing.samples(self._heads(block, np.zeros(1, np.int64)))[0]
        starts = np.arange(0, end, framing.record_bytes(first) if first >= 0 else end)
        if (framing.samples(self._heads(block, starts)) == first).all():
            return starts
        counts_samples = "count" in framing.fields
        before = framing.fields[: framing.fields.index("count" if counts_samples else "size")]
        field_at = sum(framing.head[name].itemsize for name in before)
        head_bytes, unit = (
            (framing.head.itemsize, framing.sample.itemsize) if counts_samples else (0, 1)
        )
        found, at, data = [], 0, block.data
        while at < end:
            found.append(at)
            length = int.from_bytes(data[at + field_at : at + field_at + 4], "little")
            at += max(head_bytes + unit * length, framing.head.itemsize)
        return np.array(found)
