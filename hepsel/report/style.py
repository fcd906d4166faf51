"""The look of the figures, and turning a ``Plot`` into files."""

import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import mplhep
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogFormatterSciNotation

from .section import Plot
from .text import power_of_ten

WIDTH_IN = 9.0
_MOST_VECTOR_POINTS = 2000
_SCALED_DOWN: dict[str, Any] = {
    "font.size": 12,
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    "axes.titlesize": "medium",
    "axes.linewidth": 0.9,
    "axes.unicode_minus": True,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    **{f"{axis}tick.major.size": 6 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3 for axis in "xy"},
    **{f"{axis}tick.major.pad": 4 for axis in "xy"},
    "savefig.dpi": 200,
    "svg.hashsalt": "hepsel",
}


def paper_style() -> AbstractContextManager[None]:
    """A context in which new figures look like the report's: mplhep's ROOT style, page-sized."""
    defaults = {key: value for key, value in mpl.rcParamsDefault.items() if key != "backend"}
    return mpl.rc_context(defaults | mplhep.style.ROOT | _SCALED_DOWN)


def render(plot: Plot) -> tuple[bytes, bytes]:
    """The figure as SVG and as PDF. No text in it is read as mathtext."""
    with paper_style(), mpl.rc_context({"text.parse_math": False}):
        layout = ConstrainedLayoutEngine()
        figure = Figure(figsize=(WIDTH_IN, plot.height_in or _height_in(plot)), layout=layout)
        panels = figure.subplots(
            plot.rows,
            plot.columns,
            squeeze=False,
            sharex="col" if plot.height_ratios else False,
            height_ratios=plot.height_ratios,
        )
        plot.draw(*panels.flat)
        for ax in figure.axes:
            _finish(ax)
        # Once for both formats: each `savefig` would else lay it out again.
        layout.execute(figure)
        figure.set_layout_engine(None)
        svg, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(_SVG_METADATA))
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


_SVG_METADATA = ("Creator", "Date", "Format", "Type")


def _height_in(plot: Plot) -> float:
    if plot.height_ratios:
        return 3.4 + 0.9 * plot.rows if plot.columns == 1 else 2.4 + 0.8 * plot.rows
    return 0.8 + plot.rows * (3.6 if plot.rows == plot.columns == 1 else 2.9)


def _finish(ax: Axes) -> None:
    for collection in ax.collections:
        if len(collection.get_offsets()) > _MOST_VECTOR_POINTS:  # type: ignore[arg-type]
            collection.set_rasterized(True)
    for line in ax.lines:
        if line.get_linestyle() == "None" and len(line.get_xydata()) > _MOST_VECTOR_POINTS:  # type: ignore[arg-type]
            line.set_rasterized(True)
    # Matplotlib writes the labels of a logarithmic axis in mathtext.
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
            axis.set_major_formatter(FuncFormatter(lambda value, _: power_of_ten(value)))
        if isinstance(minor := axis.get_minor_formatter(), LogFormatterSciNotation):
            axis.set_minor_formatter(_PlainLogFormatter(labelOnlyBase=minor.labelOnlyBase))


class _PlainLogFormatter(LogFormatterSciNotation):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return power_of_ten(x) if super().__call__(x, pos) else ""
