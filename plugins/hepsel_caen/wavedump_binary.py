"""WaveDump binary files. With OUTPUT_FILE_HEADER YES, each record opens with six 32-bit words:
size in bytes, board, pattern, channel, event number and time tag."""

import re
import struct
import threading
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hepsel import HepselError
from hepsel.inputs import FileSource, InputFile, InputOptions

from .compass_binary import header_bits
from .naming import channel_in_name
from .records import Framing, Records
from .wavedump_clock import COUNTER_BITS, X742_COUNTER_BITS, unwrap

_WORDS = ("size", "board", "pattern", "channel", "event", "timestamp")
_X742_WORDS = (*_WORDS, "dc_offset", "start_cell")
_X742_SAMPLES = (1024, 520, 256, 136)
_HEAD_BYTES = 4 * len(_WORDS)
_LOOKED_AT_BYTES = 4096


def _has_heads(head: bytes) -> bool:
    if len(head) < _HEAD_BYTES:
        return False
    size, board, _, channel, _, _ = struct.unpack_from("<6I", head)
    return size >= _HEAD_BYTES and board < 256 and channel < 256


class WaveDumpBinary(FileSource):
    format = "WaveDump binary"
    hashed_whole = False

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        is_compass = header_bits(head) is not None
        if name.lower().endswith(".dat"):
            is_text = min(head) >= ord("\t") and re.search(rb"\d[,; \t]+-?\d.*\n", head)
            return _has_heads(head) or not (is_compass or is_text)
        # A CoMPASS record starts with a small board number where this has its size.
        return (
            _has_heads(head) and not is_compass and int.from_bytes(head[:2], "little") > _HEAD_BYTES
        )

    def __init__(self, location: str, options: InputOptions) -> None:
        self.file = file = InputFile(location)
        framing = _framing(file, options.record_length)
        self._records = records = Records(file, framing)
        self._ticks: np.ndarray | None = None
        self._lock = threading.Lock()
        self._named_channel = None if framing.fields else channel_in_name(location)
        stored = {name: "uint32" for name in framing.fields if name != "size"}
        stored |= {"timestamp": "int64"} if framing.fields else {}
        stored |= {} if self._named_channel is None else {"channel": "uint32"}
        stored["waveform"] = f"{framing.sample.name}[]"
        super().__init__(location, options, records.count, stored, records.mean_bytes)

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        out = {}
        if "timestamp" in names:
            out["timestamp"] = self._all_ticks()[start:stop].copy()
        if "channel" in names and self._named_channel is not None:
            out["channel"] = np.full(stop - start, self._named_channel, np.uint32)
        rest = [name for name in names if name not in out]
        return out | (self._records.read(rest, start, stop) if rest else {})

    def _all_ticks(self) -> np.ndarray:
        """Counting the roll-overs takes one pass over the whole file."""
        with self._lock:
            if self._ticks is None:
                names = ["timestamp", "channel"]
                parts = [self._records.read(names, *span) for span in pairwise(self.boundaries())]
                tags, channels = (np.concatenate([part[name] for part in parts]) for name in names)
                is_x742 = self._records.framing.sample.kind == "f"
                bits = X742_COUNTER_BITS if is_x742 else COUNTER_BITS
                self._ticks = unwrap(self.location, tags, channels, bits, self.clock is not None)
            return self._ticks

    def digest(self) -> str:
        return f"{super().digest()} {self.entries}"


def _framing(file: InputFile, record_length: int | None) -> Framing:
    start = file.read(0, min(file.size, _LOOKED_AT_BYTES))
    if not _has_heads(start.tobytes()):
        if record_length is None:
            raise HepselError(
                f"{file.location} has no WaveDump headers, or is corrupt. If it was written with "
                "OUTPUT_FILE_HEADER NO, give its RECORD_LENGTH with --record-length."
            )
        return Framing(np.dtype([]), _sample_type(start), record_length)
    size = int(start[:4].view("<u4")[0])
    sample = np.dtype("u1") if size % 2 else _sample_type(start[4 * len(_X742_WORDS) : size])
    is_long = sample.kind == "f" and size / 4 - len(_X742_WORDS) in _X742_SAMPLES
    return Framing(
        np.dtype([(word, "<u4") for word in (_X742_WORDS if is_long else _WORDS)]), sample
    )


def _sample_type(data: np.ndarray) -> np.dtype:
    """WaveDump does not store it. Read at a wrong width, a smooth trace falls apart."""
    data = data[: len(data) // 4 * 4]
    if len(data) < 32:
        return np.dtype("<u2")

    def steps(values: np.ndarray) -> float:
        return float(np.abs(np.diff(values.astype(np.float64))).mean())

    floats, words = data.view("<f4"), data.view("<u2")
    with np.errstate(invalid="ignore"):
        in_adc_range = (np.abs(floats) < 1e4).all() and np.median(floats) > 2
    if in_adc_range and steps(words) > 1000:  # x742: corrected 12-bit samples, as floats
        return np.dtype("<f4")
    low, high = steps(data[::2]), steps(data[1::2])
    # Of a 16-bit sample, the high byte hardly moves. Of 8-bit ones, both move alike.
    if 0 < high < 16 and 2 * high > low and steps(data) < 1.5 * high:
        return np.dtype("u1")
    return np.dtype("<u2")
