"""Find the separator, the header and the rows of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .table_numbers import is_number

_SEPARATORS = ("\t", ";", "|", ",", " ")  # A tie goes to the first: "1,5;2,5" has two cells.
_PROBED_LINES = 200
_REMARK = re.compile(r'\s*("?#(?!N/A|[A-Z/0]+[!?])|```|sep=.\s*$)')  # #N/A and #REF! are cells.
_MISSING = re.compile(r"#?n/?a|null|none|#.*|\?*", re.IGNORECASE)
_UNIT = re.compile(r"[-1]?|[(\[].*[)\]]|[kMG]?eV|[mµμunp]?s|min|%|counts?|cps|ch|a\.u\.")


class Row(NamedTuple):
    line: int
    cells: list[str]


def split(lines: Sequence[str], separator: str) -> list[Row]:
    """The rows that are neither empty nor remarks."""
    lines = ["\n" if _REMARK.match(line) else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    for cells in reader:
        rows.append(Row(line, [cell.strip() for cell in cells]))
        line = reader.line_num + 1
    if rows[-1].cells:
        raise csv.Error(f"the quote on line {rows[-1].line} is never closed")
    return [row for row in rows if any(row.cells)]


def find_separator(lines: Sequence[str]) -> str:
    """The mark that cuts the most lines into the same number of cells."""
    probed = [line for line in lines if line.strip() and not _REMARK.match(line)][:_PROBED_LINES]

    def merit(separator: str) -> tuple[int, float]:
        try:
            rows = split([*probed, '"'] if "".join(probed).count('"') % 2 else probed, separator)
        except csv.Error:
            return 0, 0
        width = usual_width(rows)
        if separator == " ":  # Spaces also stand inside cells, and beside other separators.
            rows = [row for row in rows if not any(re.search(r"[;|]|,$", c) for c in row.cells)]
        fitting = [row.cells for row in rows if len(row.cells) == width > 1]
        if not fitting or (width != usual_width(rows[-3:]) and 2 * len(fitting) < len(rows)):
            return 0, 0
        return len(fitting), sum(map(is_number, fitting[-1])) / max(filled_width(fitting[-1]), 1)

    has_one_name = bool(probed) and "," not in probed[0] and len(probed[0].split()) == 1
    if has_one_name and not is_number(probed[0].strip()):
        below = [re.fullmatch(r"\s*-?\d+(,\d+)?\s*", line) for line in probed[1:]]
        if all(below):
            return "\t"  # The commas of a single column are decimal ones.
    return max(_SEPARATORS, key=merit)


def filled_width(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell), default=0)


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def find_header(lines: Sequence[str], separator: str) -> tuple[list[str], list[Row]]:
    """The names of the columns, if there are any, and the rows of data."""
    rows = split(lines, separator)
    probed = [row.cells for row in rows[:_PROBED_LINES]]
    later = rows[len(probed) // 2 : len(probed)]
    width = usual_width(later)
    numeric = [
        column
        for column in range(width)
        if 2 * sum(_has_number(row.cells, column) for row in later) >= len(later)
    ]
    fullest = max((_filled(row.cells) for row in later), default=0)
    # Titles are narrower than the table, or fill only one of its cells.
    spanning = [
        index
        for index, cells in enumerate(probed)
        if (len(cells) >= width - 1 and _filled(cells) >= min(2, fullest))
        or all(is_number(cell) for cell in cells if cell)
    ]
    if not spanning:
        return [], rows
    data = (i for i in spanning if all(_has_number(probed[i], column) for column in numeric))
    first = next(data, len(probed)) if numeric else spanning[0] + 1
    worded = [index for index in spanning if index < first and _is_words(probed[index])]
    if not worded:
        body = rows[spanning[0] :]
        return _commented_header(lines[: body[0].line - 1], separator, width), body
    has_units = len(worded) > 1 and all(map(_UNIT.fullmatch, probed[worded[-1]]))
    units_at = worded.pop() if has_units else None
    # Above the header there may be group names, and below it a row with a bad number.
    complete = [i for i in worded if fullest > 2 and _filled(probed[i]) == fullest]
    at = complete[0] if complete else worded[-1]
    names = _with_units_joined(probed[at]) if separator == " " else probed[at]
    if units_at == at + 1:
        units = probed[at + 1] + [""] * len(names)
        return list(map(_with_unit, names, units, strict=False)), rows[at + 2 :]
    return names, rows[at + 1 :]


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _has_number(cells: Sequence[str], column: int) -> bool:
    return column < len(cells) and is_number(cells[column])


def _is_words(cells: Sequence[str]) -> bool:
    return not any(map(is_number, cells)) and not all(map(_MISSING.fullmatch, cells))


def _with_unit(name: str, unit: str) -> str:
    unit = unit.strip("()[]-1")
    is_stated = name.casefold().rstrip(")]").endswith(unit.casefold())
    return name if is_stated else f"{name} ({unit})"


def _with_units_joined(cells: list[str]) -> list[str]:
    """``Energy (keV)`` is one name, also where spaces separate the columns."""
    names: list[str] = []
    for cell in cells:
        if names and cell.startswith(("(", "[")):
            names[-1] += f" {cell}"
        else:
            names.append(cell)
    return names


def _commented_header(above: Sequence[str], separator: str, width: int) -> list[str]:
    """``numpy.savetxt`` writes the header as a remark."""
    remark = next((line.strip() for line in reversed(above) if line.strip()), "")
    if not remark.startswith("#") or ":" in remark or '"' in remark:
        return []
    for mark in (separator, ",", " "):
        for row in split([remark.lstrip("# ")], mark):
            names = _with_units_joined(row.cells)
            if len(names) == width and not any(map(is_number, names)):
                return names
    return []
