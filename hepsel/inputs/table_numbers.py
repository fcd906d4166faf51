"""Numbers as they are written in different countries."""

import math
import re
import unicodedata

_PLAIN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = {
    point: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}' ]\d{{3}})+([{point}]\d*)?")
    for point, mark in (".,", ",.")
}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf(inity)?)", re.IGNORECASE)


def normal(cell: str) -> str:
    """Full-width digits, no-break spaces and typographic minus signs as their plain forms."""
    return cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")


def parse_number(cell: str, point: str) -> float | None:
    """The finite value of a normalised cell, if ``point`` is the decimal mark."""
    if _GROUPED[point].fullmatch(cell):
        cell = re.sub(rf"[^-\d{point}]", "", cell)
    elif point == "," and "." in cell:
        return None
    cell = cell.replace(point, ".")
    return float(cell) if _PLAIN.fullmatch(cell) and math.isfinite(float(cell)) else None


def possible_points(cell: str) -> str:
    """The decimal marks under which a normalised cell is a number."""
    return "".join(point for point in ".," if parse_number(cell, point) is not None)


def is_number(cell: str) -> bool:
    return bool(possible_points(normal(cell)) or _NOT_FINITE.fullmatch(cell))
