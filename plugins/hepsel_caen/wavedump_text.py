"""WaveDump text: one sample a line, each event below seven or eight ``Name: value`` lines."""

import re
from array import array
from typing import Any

import numpy as np

from hepsel import HepselError
from hepsel.inputs import InputFile, InputOptions, check_length, damaged, line_blocks, parse_rows

from .text_files import TextSource
from .wavedump_clock import COUNTER_BITS, X742_COUNTER_BITS, unwrap

_OPENING = b"Record Length:"
_LABELS = {
    "length": _OPENING,
    "board": b"BoardID:",
    "channel": b"Channel:",
    "event": b"Event Number:",
    "pattern": b"Pattern:",
    "timestamp": b"Trigger Time Stamp:",
    "dc_offset": b"DC offset (DAC):",
    "start_cell": b"Start Index Cell:",
}
_VALUES = {
    name: re.compile(re.escape(label) + rb"[ \t]*(0[xX][0-9a-fA-F]{1,8}|\d{1,15})(?!\w)")
    for name, label in _LABELS.items()
}
_BARE_SAMPLES = re.compile(rb"(\xef\xbb\xbf)?(\s*-?\d+(\.\d+)?[ \t]*[\r\n]){16}")


class WaveDumpText(TextSource):
    format = "WaveDump text"

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return _OPENING in head or bool(_BARE_SAMPLES.match(head))

    def __init__(self, location: str, options: InputOptions) -> None:
        file = InputFile(location)
        head = file.read(0, min(file.size, 4096)).tobytes()
        if _OPENING in head:
            self._edges, heads = _index_headers(file)
            self._lengths = heads.pop("length")
        elif options.record_length:
            self._edges, heads = _index_bare_samples(file, options.record_length), {}
            self._lengths = np.full(len(self._edges) - 1, options.record_length)
        else:
            raise HepselError(
                f"{location} has one number a line and no headers, as WaveDump writes with "
                "OUTPUT_FILE_HEADER NO. Give the samples of an event with --record-length."
            )
        check_length(location, self._lengths.max(initial=0))
        if "timestamp" in heads:
            bits = X742_COUNTER_BITS if "start_cell" in heads else COUNTER_BITS
            channels = heads.get("channel", np.zeros(len(self._lengths)))
            as_time = options.time_unit is not None
            heads["timestamp"] = unwrap(location, heads["timestamp"], channels, bits, as_time)
        self._sample = np.dtype(np.float32 if re.search(rb"(?m)^-?\d+\.\d", head) else np.uint16)
        super().__init__(file, options, len(self._lengths), heads, self._sample)
        self._check_last_number()
        self._row(self.entries - 1)

    def _row(self, event: int) -> bytes:
        text = self.file.read(*self._edges[event : event + 2].tolist()).tobytes()
        # The first word after the last colon is the last value of the header.
        _, colon, body = text.rpartition(b":")
        samples = body.split()[len(colon) :]
        if len(samples) != self._lengths[event]:
            cause = f"event {event:,} has {len(samples):,} of its {self._lengths[event]:,} samples"
            raise damaged(self.location, cause)
        return b" ".join(samples)

    def _waveforms(self, start: int, stop: int) -> Any:
        rows = [self._row(event) for event in range(start, stop)]
        return parse_rows(self.location, rows, range(start, stop), None, self._sample, "event")

    def digest(self) -> str:
        return f"{super().digest()} {self.entries}"


def _index_headers(file: InputFile) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Where each event starts and the last one ends, and the values in the headers."""
    edges, values = array("q"), {name: array("q") for name in _LABELS}
    for offset, block in line_blocks(file):
        if b"Channel: TR" in block:
            raise HepselError(f"{file.location} holds an x742's trigger, not a detector channel.")
        edges.extend(offset + match.start() for match in re.finditer(_OPENING, block))
        for name, pattern in _VALUES.items():
            texts = pattern.findall(block)
            values[name].extend(int(text, 10 if text.isdigit() else 16) for text in texts)
    for name, found in values.items():
        if len(found) != len(edges) and (found or name == "length"):
            label = _LABELS[name].decode().rstrip(":")
            raise damaged(
                file.location, f"it has {len(found):,} `{label}` for {len(edges):,} events"
            )
    heads = {name: np.array(found) for name, found in values.items() if found}
    return np.array([*edges, file.size]), heads


def _index_bare_samples(file: InputFile, record_length: int) -> np.ndarray:
    starts, seen = [], 0
    for offset, block in line_blocks(file):
        is_number = np.frombuffer(b" " + block, np.uint8) > ord(" ")
        numbers = np.flatnonzero(is_number[1:] & ~is_number[:-1])
        starts.append(offset + numbers[-seen % record_length :: record_length])
        seen += len(numbers)
    if seen % record_length:
        raise HepselError(
            f"{file.location} has {seen:,} samples, which is no multiple of {record_length:,}. "
            "Correct --record-length, or copy the file again if it is truncated."
        )
    return np.concatenate([*starts, [file.size]])
