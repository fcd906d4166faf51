"""The spectrum and the map of a column against energy, binned so that any run is as quick."""

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from .events import Events

MAP_ROWS, MAP_COLUMNS = 80, 150
_MOST_BINS_PER_CELL = 3
_EVENTS_FOR_FINER_BINS = 10_000
_SOFTENING = 3.0
_QUANTILE_EVENTS = 200_000


class Axes(BaseModel):
    """What the two plots show. A range that is None follows the data."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    energy: tuple[float, float] | None = None
    values: tuple[float, float] | None = None
    logarithmic: bool = False


def _usual_range(values: np.ndarray, tail: float) -> tuple[float, float]:
    """The range of the values, less those so far out that the rest would be squeezed."""
    some = values[:: len(values) // _QUANTILE_EVENTS + 1].astype(float)
    some = some[np.isfinite(some)]
    if not len(some):
        return 0.0, 1.0
    least, low, high, most = np.quantile(some, [0, tail, 1 - tail, 1])
    room = (high - low) or (most - least) or abs(most) or 1.0
    return max(least, low - 0.2 * room) - 0.02 * room, min(most, high + 0.2 * room) + 0.02 * room


def _cells(values: np.ndarray, span: tuple[float, float], count: int) -> np.ndarray:
    """Each value's bin, which is -1 or ``count`` outside the span."""
    scaled = (values - np.float64(span[0])) * (count / ((span[1] - span[0]) or 1))
    return np.floor(np.clip(scaled, -1, count)).astype(np.int32)


def overview(
    events: Events, kept: np.ndarray, passed: np.ndarray, column: str | None, axes: Axes
) -> dict[str, Any]:
    """Counts of the kept events as accepted and rejected, and of all events beside them."""
    usable = events.visible & np.isfinite(events.energy)
    if axes.logarithmic:
        usable &= events.energy > 0
    scale = np.log10 if axes.logarithmic else np.asarray
    energy, kept, passed = scale(events.energy[usable]), kept[usable], passed[usable]
    span = _usual_range(energy, 0.001)
    if axes.energy and (axes.energy[0] > 0 or not axes.logarithmic):
        span = tuple(scale(axes.energy))

    shown = np.count_nonzero((energy >= span[0]) & (energy < span[1]))
    per_cell = int(np.clip(shown // _EVENTS_FOR_FINER_BINS, 1, _MOST_BINS_PER_CELL))
    count = MAP_COLUMNS * per_cell
    bins = _cells(energy, span, count)
    edges = np.linspace(*span, count + 1)
    edges = 10**edges if axes.logarithmic else edges
    # 0 is filtered out, 1 rejected and 2 accepted.
    group = kept * (1 + passed.astype(np.int32))
    spectra = np.bincount(3 * (bins + 1) + group, minlength=3 * (count + 2)).reshape(-1, 3)[1:-1]
    record: dict[str, Any] = {
        "edges": edges.tolist(),
        "all": spectra.sum(axis=1).tolist(),
        "rejected": spectra[:, 1].tolist(),
        "accepted": spectra[:, 2].tolist(),
        "map": None,
    }
    if column is not None:
        values = events.column(column)[usable]
        drawn = kept & (bins >= 0) & (bins < count) & np.isfinite(values)
        soft = column.startswith("score_")
        found = _map(bins[drawn] // per_cell, values[drawn], passed[drawn], axes.values, soft)
        record["map"] = found | {"energy_edges": edges[::per_cell].tolist()}
    return record


def _map(
    places: np.ndarray,
    values: np.ndarray,
    passed: np.ndarray,
    limits: tuple[float, float] | None,
    may_soften: bool,
) -> dict[str, Any]:
    """Counts in rows of ``values`` and the columns at ``places``.

    Some scores fall without bound, which would squeeze the cut into one row. Their rows are even
    in asinh(value / ``softening``): linear near zero and logarithmic far from it.
    """
    softening = None
    low, high = limits or _usual_range(values, 0.01)
    if may_soften and low < 0 and max(-low, high) > 10 * _SOFTENING:
        softening = _SOFTENING
        values = np.arcsinh(values / softening)
        low, high = (
            np.arcsinh(np.divide(limits, softening)) if limits else _usual_range(values, 0.01)
        )
    # Outliers gather in the top and bottom rows, where they can still be selected.
    cells = _cells(values, (low, high), MAP_ROWS).clip(0, MAP_ROWS - 1) * MAP_COLUMNS + places
    counts = np.bincount(2 * cells + passed, minlength=2 * MAP_ROWS * MAP_COLUMNS)
    return {
        "softening": softening,
        "value_edges": np.linspace(low, high, MAP_ROWS + 1).tolist(),
        "rejected": counts[0::2].reshape(MAP_ROWS, MAP_COLUMNS).tolist(),
        "accepted": counts[1::2].reshape(MAP_ROWS, MAP_COLUMNS).tolist(),
    }
