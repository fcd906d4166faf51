"""What a plugin hands to the report: plain text, tables and drawing functions, never HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Plot:
    """A figure. ``draw`` takes one matplotlib axis per panel, row by row."""

    name: str
    """The stem of the PDF in ``figures/``."""
    caption: str
    draw: Callable[..., Any]
    rows: int = 1
    columns: int = 1
    height_ratios: Sequence[float] | None = None
    """Stacks the rows on a shared x axis, as for a fit above its pulls."""
    height_in: float | None = None
    """Every figure is 9 inches wide. By default its height follows the rows."""

    def _repr_svg_(self) -> str:
        from .style import render

        return render(self)[0].decode()


@dataclass(frozen=True)
class Table:
    """Rows of text or numbers under a header."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    folded: bool = False
    """Shows the rows only on a click, as long tables always do."""


@dataclass(frozen=True)
class Section:
    """A titled run of paragraphs, tables and plots."""

    title: str
    blocks: Sequence[str | Table | Plot]
    order: int = 50
    """Position: spectra 10, limit 15, calibration 20, efficiency 30, comparison 40, galleries 45,
    detector 50, method 60, cutflow 80, provenance 90."""
    headlines: Sequence[tuple[str, str]] = ()
    """(label, value) pairs for the verdict that opens the page."""
