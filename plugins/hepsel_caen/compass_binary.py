"""CoMPASS binary lists.

The word 0xCAEx opens the file, and the bits of x name the optional fields. The later parts of a
split run lack it, and so do files from CoMPASS 1, whose records also have no probe code.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hepsel import HepselError
from hepsel.inputs import MAX_SAMPLES, Clock, FileSource, InputFile, InputOptions

from .naming import first_part_head
from .records import Framing, Records

CLOCK = Clock("timestamp", 1e-12)
_ENERGY, _CALIBRATED, _SHORT, _WAVEFORM = 1, 2, 4, 8
_OPTIONAL = {
    _ENERGY: ("daq_energy", "<u2"),
    _CALIBRATED: ("daq_energy_calibrated", "<f8"),
    _SHORT: ("daq_energy_short", "<u2"),
}
# One choice for each size of head. A lone 16-bit energy is taken to be the long one.
_GUESSED_BITS = (5, 1, 7, 3, 2, 0)
_TRIED_RECORDS = 16


def header_bits(head: bytes) -> int | None:
    """The x of an opening 0xCAEx."""
    word = int.from_bytes(head[:2], "little")
    return word & 0xF if word >> 4 == 0xCAE else None


def _framing(bits: int, has_probe: bool = True) -> Framing:
    fields = [("board", "<u2"), ("channel", "<u2"), ("timestamp", "<u8")]
    fields += [field for bit, field in _OPTIONAL.items() if bits & bit] + [("flags", "<u4")]
    if bits & _WAVEFORM:
        fields += [("probe", "u1")] * has_probe + [("count", "<u4")]
    return Framing(np.dtype(fields), np.dtype("<u2"))


class CompassBinary(FileSource):
    format = "CoMPASS binary"
    hashed_whole = False

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        small_numbers = len(head) > 20 and head[1] == head[3] == 0
        return header_bits(head) is not None or small_numbers or name.lower().endswith(".bin")

    def __init__(self, location: str, options: InputOptions) -> None:
        self.file = file = InputFile(location)
        bits = header_bits(file.read(0, min(file.size, 2)).tobytes())
        framing = _infer_framing(file) if bits is None else _framing(bits)
        self._records = records = Records(file, framing, first_byte=0 if bits is None else 2)
        stored = {name: framing.head[name].name for name in framing.fields if name != "count"}
        if "count" in framing.fields:
            stored["waveform"] = "uint16[]"
        super().__init__(location, options, records.count, stored, records.mean_bytes, CLOCK)

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        return self._records.read(names, start, stop)


def _infer_framing(file: InputFile) -> Framing:
    """The layout under which each record leads to the next. The run's first part settles ties."""
    bits = header_bits(first_part_head(file.location, 2))
    inherited = [] if bits is None else [_framing(bits)]
    guessed = [
        _framing(bits | _WAVEFORM, probe) for bits in _GUESSED_BITS for probe in (True, False)
    ]
    chains = {framing: _chain_length(file, framing) for framing in inherited + guessed}
    longest = max(chains.values())
    best = [framing for framing, length in chains.items() if length == longest]
    if longest and (len(best) == 1 or best[0] in inherited):
        return best[0]
    raise HepselError(
        f"{file.location} has no CoMPASS header word, and its records fit no one known layout. "
        "It is corrupt, truncated or another format. If it continues a split run, keep the "
        "first part beside it."
    )


def _chain_length(file: InputFile, framing: Framing) -> int:
    """How many records in a row are followed by a possible head, or by the end of the file."""
    offset = 0
    for followed in range(_TRIED_RECORDS):
        if offset + framing.head.itemsize > file.size:
            return _TRIED_RECORDS if offset == file.size else max(followed - 1, 0)
        head = file.read(offset, offset + framing.head.itemsize).view(framing.head)
        samples = int(framing.samples(head)[0])
        if not 0 <= samples <= MAX_SAMPLES:
            return max(followed - 1, 0)
        offset += framing.record_bytes(samples)
    return _TRIED_RECORDS
