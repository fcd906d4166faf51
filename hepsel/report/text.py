"""Numbers as people read them."""

import math
import re
import textwrap
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from .section import Table

_TEXT_WIDTH = 100
MISSING = "–"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def is_missing(value: Any) -> bool:
    """summary.json holds None where arrays hold NaN."""
    return value is None or (isinstance(value, Real) and math.isnan(value))


def cell(value: Any) -> str:
    """Any entry of a table."""
    if is_missing(value):
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    return f"{value:.6g}" if isinstance(value, Real) else str(value)


def measured(value: Any, error: Any, scale: float = 1, unit: str = "") -> str:
    """A value to the precision of its error, which has two digits only where there is room."""
    if is_missing(value):
        return MISSING
    if is_missing(error) or error <= 0:
        return f"{value * scale:.3g}{unit}"
    two, one = (-math.floor(math.log10(error * scale / lead)) for lead in (3.55, 0.95))
    digits = max(two if two <= 2 else one, 0)
    return f"{value * scale:.{digits}f} ± {error * scale:.{digits}f}{unit}"


def percent(value: Any, error: Any = None, unit: str = "%") -> str:
    """A share, with its error if it has one."""
    return measured(value, error, 100, unit)


def power_of_ten(value: float) -> str:
    """A tick of a logarithmic axis."""
    if value == 0 or 1e-3 <= abs(value) <= 1e3:
        return f"{value:g}".replace("-", "−")
    factor, exponent = f"{value:.1e}".split("e")
    lead = "" if abs(float(factor)) == 1 else f"{abs(float(factor)):g}×"
    return f"{'−' if value < 0 else ''}{lead}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"


def size(count_bytes: float | None) -> str:
    """Bytes in decimal units."""
    if count_bytes is None:
        return MISSING
    power = min(int(math.log10(max(count_bytes, 1)) // 3), 4)
    return f"{count_bytes / 1000**power:.4g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def unit_of(label: str) -> str:
    """`` keV``, to put after a number, from the axis title ``Energy [keV]``."""
    found = re.search(r"[\[(]([^\[\]()]+)[\])]\s*$", label)
    return f" {found[1]}" if found else ""


def plain_text(blocks: Sequence[str | Table]) -> str:
    """Paragraphs and tables, for a terminal."""

    def lines(block: str | Table) -> list[str]:
        if isinstance(block, str):
            return textwrap.wrap(block, _TEXT_WIDTH)
        if len(block.header) == 1:
            items = (f"- {row[0]}" for row in block.rows)
            wrapped = (textwrap.fill(item, _TEXT_WIDTH, subsequent_indent="  ") for item in items)
            return [block.caption, *wrapped]
        rows = [list(map(cell, row)) for row in (block.header, *block.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        aligned = (
            ["", row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)] for row in rows
        )
        return [block.caption, *map("  ".join, aligned)]

    return "\n\n".join("\n".join(lines(block)) for block in blocks)
