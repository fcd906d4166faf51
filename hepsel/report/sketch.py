"""Histograms drawn without matplotlib, whose import alone takes longer than a small `apply`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .binning import show
from .section import Plot
from .text import power_of_ten

_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 880, 10, 380
"""The frame, in the pixels of sketch.svg."""
_COLOURS = ("#262626", "#5790fc", "#f89c20")


@dataclass(frozen=True)
class HistogramPlot(Plot):
    """A plot that a quick report can sketch."""

    histograms: Mapping[str, Any] = field(default_factory=dict)


def _round_numbers(low: float, high: float) -> np.ndarray:
    decade = 10 ** np.floor(np.log10((high - low) / 8))
    step = next(decade * n for n in (1, 2, 5, 10) if (high - low) / (decade * n) <= 8)
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0


def sketch(plot: HistogramPlot) -> dict[str, Any]:
    """What the template sketch.svg draws."""
    shown = show(plot.histograms)
    low, high = shown.y_range

    def x_of(values: np.ndarray) -> np.ndarray:
        return np.interp(values, shown.edges[[0, -1]], (_LEFT, _RIGHT)).round(1)

    def y_of(values: np.ndarray) -> np.ndarray:
        scale: Any = np.log if shown.logarithmic else np.asarray
        return np.interp(scale(values.clip(low)), scale([low, high]), (_BOTTOM, _TOP)).round(1)

    def steps(values: np.ndarray) -> str:
        moves = (f"V{y}H{x}" for y, x in zip(y_of(values), x_of(shown.edges[1:]), strict=True))
        return f"M{_LEFT} {y_of(values)[0]}{''.join(moves)}"

    x_ticks, y_ticks = _round_numbers(*shown.edges[[0, -1]]), _round_numbers(low, high)
    y_labels = [f"{tick:g}" for tick in y_ticks]
    if shown.logarithmic:
        y_ticks = 10 ** np.arange(np.ceil(np.log10(low)), np.log10(high))
        y_labels = [power_of_ten(tick) for tick in y_ticks.tolist()]
    return {
        "shown": shown,
        "frame": (_LEFT, _RIGHT, _TOP, _BOTTOM),
        "x_ticks": [(x, f"{tick:g}") for x, tick in zip(x_of(x_ticks), x_ticks, strict=True)],
        "y_ticks": list(zip(y_of(y_ticks), y_labels, strict=True)),
        "curves": list(
            zip(shown.values, _COLOURS, map(steps, shown.values.values()), strict=False)
        ),
    }
