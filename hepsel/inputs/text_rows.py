"""Text with one waveform a row, as NumPy, pandas and spreadsheets save it."""

import re
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import HepselError
from .file import InputFile
from .roles import check_length
from .source import MIN_SAMPLES, InputOptions
from .stored import FileSource
from .text import numbered_lines, parse_rows

_NUMBER = re.compile(rb"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_REMARK = re.compile(rb'[\s"]*#(?!N/A|[A-Z/0]+[!?])')  # #N/A and #REF! are cells.
_THOUSANDS_POINT = re.compile(rb"-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_MOST_TITLE_LINES = 200
_PADDING = b' \t\r\n,;"'


class TextRowsSource(FileSource):
    """Titles, comments and empty rows are skipped, and so is a header such as ``t,s0,s1,...``.
    Columns that the header does not number, such as pandas' index, are not samples."""

    format = "text, one waveform a row"

    @classmethod
    def recognises(cls, name: str, head: bytes) -> bool:
        return b"\0" not in head

    def __init__(self, location: str, options: InputOptions) -> None:
        self.file = InputFile(location)
        self._separator: str | None = None
        self._samples: slice | None = None
        self._starts, self._stops, self._lines = array("q"), array("q"), array("q")
        whole_numbers = True
        for number, offset, line in numbered_lines(self.file):
            if remark := _REMARK.match(line):
                if not self._lines and self._samples is None:  # numpy.savetxt's header is one.
                    self._samples = _numbered(self._cells(line[remark.end() :]))
                continue
            if not line.strip(_PADDING):
                continue
            if self._lines or self._opens_the_data(line, number):
                if self._separator == "," and b"," in b"".join(line.split(b'"')[1::2]):
                    raise self._refusal(number, "a sample holds a comma. Use plain numbers")
                self._starts.append(offset)
                self._stops.append(offset + len(line))
                self._lines.append(number)
                whole_numbers = whole_numbers and not self._clean(line).translate(
                    None, b"0123456789+- \t" + (self._separator or "").encode()
                )
            elif number > _MOST_TITLE_LINES:
                break
        if not self._lines:
            raise HepselError(
                f"{location} has no rows of at least {MIN_SAMPLES} numbers. Write one waveform a "
                "row. A spectrum goes to `hepsel fit`."
            )
        self._dtype = np.dtype(np.int32 if whole_numbers else np.float64)
        stored = {"waveform": f"{self._dtype}[]"}
        entries = len(self._lines)
        super().__init__(location, options, entries, stored, self.file.size / entries)

    def _opens_the_data(self, line: bytes, number: int) -> bool:
        """Whether the first waveform is on this line. Learns any header."""
        cells = self._cells(line)
        check_length(self.file.location, len(cells))
        if len(cells) < MIN_SAMPLES:
            return False
        if self._samples is None and (numbered := _numbered(cells)):
            self._samples = numbered
            return False
        pointed = [cell for cell in cells if b"." in cell]
        if self._separator == ";" and pointed and all(map(_THOUSANDS_POINT.fullmatch, pointed)):
            raise self._refusal(number, "the points may separate thousands. Save it with commas")
        if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
            return True
        if self._separator and self._samples is None and all(cells):
            raise self._refusal(
                number,
                "it is neither plain numbers nor a header that numbers the samples, as in "
                "s0, s1, s2. Correct or remove it",
            )
        return False

    def _cells(self, line: bytes) -> list[bytes]:
        """Splits a line above or at the start of the data, and learns the separator from it."""
        marks = (mark for mark in ";\t," if line.count(mark.encode()) >= MIN_SAMPLES - 1)
        self._separator = next(marks, None)
        return [cell.strip(b' "\r\n') for cell in self._split(line.rstrip(_PADDING))]

    def _refusal(self, line: int, cause: str) -> HepselError:
        return HepselError(f"{self.file.location}, line {line}: {cause}.")

    def _split(self, line: bytes) -> list[bytes]:
        return line.split(self._separator.encode() if self._separator else None)

    def _clean(self, line: bytes) -> bytes:
        if self._samples not in (None, slice(None)):
            line = (self._separator or " ").encode().join(self._split(line)[self._samples])
        line = line.rstrip(_PADDING).replace(b'"', b"")
        if self._separator:  # pandas leaves the cell of a NaN empty.
            mark = self._separator.encode()
            line = re.sub(mark + b"(?=" + mark + b")", mark + b"nan", line)
        return line if self._separator == "," else line.replace(b",", b".")

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        spans = zip(self._starts[start:stop], self._stops[start:stop], strict=True)
        rows = [self._clean(self.file.read(*span).tobytes()) for span in spans]
        lines = self._lines[start:stop]
        return {"waveform": parse_rows(self.location, rows, lines, self._separator, self._dtype)}


def _numbered(cells: list[bytes]) -> slice | None:
    """The columns of a header that count up from 0 or 1, as in ``s0, s1, s2``."""
    for first, cell in enumerate(cells[: len(cells) - MIN_SAMPLES + 1][:64]):
        if match := re.fullmatch(rb"(\D*)0*([01])(\D*)", cell):
            before, origin, after = match[1], int(match[2]), match[3]
            count = 0
            for name in cells[first:]:
                digits = name.removeprefix(before).removesuffix(after)
                if not digits.isdigit() or len(digits) > 9 or int(digits) != origin + count:
                    break
                count += 1
            others = cells[:first] + cells[first + count :]
            if count >= MIN_SAMPLES and not any(map(_NUMBER.fullmatch, others)):
                return slice(first, first + count) if others else slice(None)
    return None
