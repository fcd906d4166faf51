"""Text tables as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import HepselError, unknown
from .table_layout import filled_width, find_header, find_separator, usual_width
from .table_numbers import normal, parse_number, possible_points

MAX_TABLE_BYTES = 64 << 20


@dataclass(frozen=True)
class TextTable:
    """Columns of text. Without a header, they are named "1", "2" and so on."""

    path: Path
    names: tuple[str, ...]
    has_header: bool
    lines: tuple[int, ...]
    """The line of the file that each row came from, for messages."""
    rows: tuple[list[str], ...]
    separator: str

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *aliases: str) -> str | None:
        """The column named like the first alias that matches, ignoring case and punctuation:
        ``energy_keV`` finds ``Energy (keV)``."""
        for alias in aliases:
            matches = [name for name in self.names if name == alias]
            matches = matches or [name for name in self.names if _key(name) == _key(alias)]
            if len(matches) > 1:
                raise HepselError(f"{self.path} has two columns named `{alias}`. Rename one.")
            if matches:
                return matches[0]
        return None

    def text(self, name: str) -> list[str]:
        """A column's cells, without quotes or surrounding spaces."""
        found = self.find(name)
        if found is None:
            raise HepselError(f"{self.path}: {unknown('column', name, self.names)}")
        index = self.names.index(found)
        return [row[index] for row in self.rows]

    def numbers(self, name: str) -> np.ndarray:
        """A column as finite float64. Any other cell is an error that names its line."""
        cells = [normal(cell) for cell in self.text(name)]
        points = _proven_point(cells) or self._points
        values = np.empty(len(cells))
        for index, cell in enumerate(cells):
            readings = {parse_number(cell, point) for point in points} - {None}
            if len(readings) != 1:
                cause = (
                    "may have a decimal mark or a thousands separator. Remove thousands "
                    "separators, and save it with commas between the cells and decimal points"
                    if possible_points(cell)
                    else "is not a finite number. Correct it or remove the row"
                )
                shown = f"`{cell[:40]}`" if cell else "the empty cell"
                raise HepselError(
                    f"{self.path}, line {self.lines[index]}: {shown} in column `{name}` {cause}."
                )
            values[index] = readings.pop()
        return values

    @cached_property
    def _points(self) -> str:
        """The decimal marks that the whole table leaves possible."""
        cells = [normal(cell) for row in self.rows for cell in row]
        if self.separator != ";" and not any("," in c and possible_points(c) for c in cells):
            return "."
        return _proven_point(cells) or ".,"


def _proven_point(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    marked = (possible_points(cell) for cell in cells if "." in cell or "," in cell)
    return next((points for points in marked if len(points) == 1), None)


def _key(name: str) -> str:
    return re.sub(r"[^\w%]+|_", "", normal(name).casefold()) or name


def read_table(path: str | Path) -> TextTable:
    """Read a table separated by commas, semicolons, tabs, bars or spaces.

    Titles above the header, remarks that start with # and empty rows are skipped. A row that
    does not fit is an error, never dropped.
    """
    path = Path(path)
    lines = _read_lines(path)
    separator = find_separator(lines)
    try:
        header, body = find_header(lines, separator)
    except csv.Error as error:
        raise HepselError(f"{path} is not a table: {error}. Check its quotes.") from error
    if not body:
        raise HepselError(f"{path} has no rows of data. Check that it was saved whole.")
    # Past the header's last name, a cell is a sign of a stray separator, such as a decimal comma.
    width = filled_width(header) or usual_width(body)
    for line, cells in body:
        if filled_width(cells) > width or (separator == " " and len(cells) < width):
            raise HepselError(
                f"{path}, line {line}: {filled_width(cells)} cells where the table has {width} "
                "columns. Correct the row, or start it with # if it is a remark."
            )
        cells.extend([""] * (width - len(cells)))
    header = header or [""] * width
    kept = [i for i in range(width) if header[i] or any(row.cells[i] for row in body)]
    return TextTable(
        path,
        names=tuple(header[i] or str(place) for place, i in enumerate(kept, 1)),
        has_header=any(header),
        lines=tuple(row.line for row in body),
        rows=tuple([row.cells[i] for i in kept] for row in body),
        separator=separator,
    )


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise HepselError(
                f"{path} is too large for a table: the limit is {MAX_TABLE_BYTES >> 20} MB."
            )
        with path.open(encoding="utf-8-sig") as file:
            return list(file)
    except UnicodeDecodeError:
        raise HepselError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise HepselError(f"Cannot read {path}: {error.strerror}. Check the name.") from None
