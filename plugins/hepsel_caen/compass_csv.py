"""CoMPASS CSV lists. The samples spill over from the header's last column, SAMPLES."""

import re
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from hepsel import HepselError
from hepsel.inputs import InputFile, InputOptions, damaged, numbered_lines, parse_rows

from .compass_binary import CLOCK
from .naming import first_part_head
from .text_files import TextSource

_HEADER = re.compile(rb"^[^\r\n]*TIMETAG[\"\s]*([;,\t])[^\r\n]*", re.IGNORECASE | re.MULTILINE)
_HEADLESS_ROW = re.compile(rb"(\d+;){3}([^;\r\n]+;){0,3}0x[0-9a-f]+[;\r\n]", re.IGNORECASE)
_PADDING = b' \t\r\n,;"'


def _flags(cell: bytes) -> int:
    return int(cell, 0)


def _calibrated(cell: bytes) -> float:
    return float(cell.replace(b",", b".").rstrip(b"kMeV "))


# The header's name: ours, the code of its type, and how a cell is read.
_FIELDS: dict[bytes, tuple[str, str, Callable[[bytes], Any]]] = {
    b"BOARD": ("board", "H", int),
    b"CHANNEL": ("channel", "H", int),
    b"TIMETAG": ("timestamp", "Q", int),
    b"ENERGY": ("daq_energy", "H", int),
    b"CALIBENERGY": ("daq_energy_calibrated", "d", _calibrated),
    b"ENERGYSHORT": ("daq_energy_short", "H", int),
    b"FLAGS": ("flags", "I", _flags),
    b"PROBECODE": ("probe", "B", int),
}


class CompassCsv(TextSource):
    format = "CoMPASS CSV"

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return bool(_HEADER.search(head) or _HEADLESS_ROW.match(head))

    def __init__(self, location: str, options: InputOptions) -> None:
        file = InputFile(location)
        self._separator, names, data_start = _read_header(file)
        has_samples = names[-1] == b"SAMPLES"
        width = len(names) - has_samples
        fields = [(at, *_FIELDS[name]) for at, name in enumerate(names) if name in _FIELDS]
        heads = {name: array(code) for _, name, code, _ in fields}
        self._starts, self._stops, self._lines = array("q"), array("q"), array("q")
        for number, offset, line in numbered_lines(file):
            start = line[:80].lstrip(_PADDING)
            if offset < data_start or not start or start.startswith(b"# ") or b"TIMETAG" in start:
                continue
            cells = line.rstrip(_PADDING).split(self._separator, width)
            try:
                for at, name, _, parse in fields:
                    heads[name].append(parse(cells[at].strip(_PADDING)))
            except ValueError, OverflowError, IndexError:
                if at >= len(cells) - 1 and len(cells) < len(names):
                    raise damaged(location, f"line {number} ends early") from None
                raise HepselError(
                    f"{location}, line {number}: `{cells[at][:40].decode(errors='replace')}` is "
                    f"not a valid {names[at].decode()}. Use the file as CoMPASS wrote it; a "
                    "spreadsheet rounds the timestamps."
                ) from None
            stop = offset + len(line.rstrip(_PADDING))
            self._starts.append(stop - (len(cells[width]) if len(cells) > width else 0))
            self._stops.append(stop)
            self._lines.append(number)
        columns = {name: np.array(values) for name, values in heads.items()}
        sample = np.dtype(np.uint16) if has_samples else None
        super().__init__(file, options, len(self._lines), columns, sample, CLOCK)
        if has_samples and self._stops[-1] >= file.size - 1:
            self._check_last_row()

    def _check_last_row(self) -> None:
        if self.file.read(self.file.size - 1, self.file.size).tobytes() in b"\r\n":
            return
        self._check_last_number()
        channels = self._heads.get("channel", np.zeros(self.entries))
        *earlier, last = (
            self._row(event).count(self._separator)
            for event in np.flatnonzero(channels == channels[-1])[-2:]
        )
        if not earlier or last < earlier[0]:
            raise damaged(self.location, f"it ends inside line {self._lines[-1]}")

    def _row(self, event: int) -> bytes:
        return self.file.read(self._starts[event], self._stops[event]).tobytes().replace(b'"', b"")

    def _waveforms(self, start: int, stop: int) -> Any:
        rows, lines = [self._row(event) for event in range(start, stop)], self._lines[start:stop]
        return parse_rows(self.location, rows, lines, self._separator.decode(), np.uint16)


def _read_header(file: InputFile) -> tuple[bytes, list[bytes], int]:
    """The separator, the names of the columns, and the offset at which the header ends."""
    head = file.read(0, min(file.size, 4096)).tobytes().replace(b"\r", b"\n")
    own = _HEADER.search(head)
    header = own or _HEADER.search(first_part_head(file.location, 4096))
    if header is None:
        raise HepselError(
            f"{file.location} is CoMPASS CSV without a header line. Keep the first part of the "
            "run beside it, or copy that part's first line to the top."
        )
    cells = header[0].rstrip(_PADDING).upper().split(header[1])
    names = [re.sub(rb"[^A-Z]", b"", cell) for cell in cells]
    if b"SAMPLES" in names[:-1]:
        raise HepselError(f"{file.location} has columns after SAMPLES. Remove them.")
    return header[1], names, own.end() if own else 0
