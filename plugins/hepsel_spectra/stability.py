"""Rate and gain against time, in one pass with bounded memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepsel import Columns

from .drift import SIGNIFICANT_SIGMAS, TOLERATED_FWHM
from .search import FWHM_PER_SIGMA

MOST_TIME_BINS = 40
LINE_COUNTS_PER_TIME_BIN = 40
SHIFT_EDGES_FWHM = np.linspace(-8, 8, 65)
MOST_KNOTS, KNOTS_IN_ALL = 400, 10_000
COLUMNS = ("time_s", "energy", "status")


@dataclass(frozen=True)
class _Stretch:
    """Running totals of a run of events, at a few of their times."""

    times_s: np.ndarray
    totals: np.ndarray
    """Shape (knots, 1 + shifts): all good events, then those at each distance from a line."""


def stability(
    chunks: Iterable[Columns], file_sizes: list[int], lines: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """Rate and relative gain in equal time bins.

    ``chunks`` gives ``COLUMNS`` file by file, and ``lines`` are the rows of a summary. Files
    whose clocks overlap are laid end to end.
    """
    sharpest, relative_fwhm = _sharpest_lines(lines)
    files: dict[int, list[_Stretch]] = {}
    file_ends, events, done = np.cumsum(file_sizes), sum(file_sizes), 0
    for chunk in chunks:
        file = int(np.searchsorted(file_ends, done, "right"))
        done += len(chunk["status"])
        good = (chunk["status"] == 0) & np.isfinite(chunk["time_s"])
        if good.sum() > 1:
            knots = int(np.clip(KNOTS_IN_ALL * len(good) / events, 2, MOST_KNOTS))
            shifts = _shifts(chunk["energy"][good], sharpest) / relative_fwhm
            files.setdefault(file, []).append(_stretch(chunk["time_s"][good], shifts, knots))
    if not files:
        return None
    spans = np.array(
        [
            (min(s.times_s[0] for s in stretches), max(s.times_s[-1] for s in stretches))
            for stretches in files.values()
        ]
    )
    lengths, ordered = spans[:, 1] - spans[:, 0], spans[np.argsort(spans[:, 0])]
    if not lengths.sum() > 0:
        return None
    end_to_end = bool(np.any(ordered[1:, 0] < ordered[:-1, 1]))
    starts = np.cumsum(lengths) - lengths if end_to_end else spans[:, 0] - ordered[0, 0]

    line_counts = sum(line["area"] for line in sharpest) or events / 10
    bins = int(np.clip(line_counts / LINE_COUNTS_PER_TIME_BIN, 4, MOST_TIME_BINS))
    edges = np.linspace(0, np.max(starts + lengths), bins + 1)
    totals = sum(
        _totals_at(stretch, edges - start + span[0])
        for stretches, start, span in zip(files.values(), starts, spans, strict=True)
        for stretch in stretches
    )
    counts = np.diff(totals, axis=0)
    recorded_s = np.diff(np.clip(edges[:, None] - starts, 0, lengths).sum(axis=1))
    recorded_s[recorded_s <= 0] = np.nan
    shift, error = np.array([_locate(row) for row in counts[:, 1:]]).T
    return {
        "edges_s": edges.tolist(),
        "files_end_to_end": end_to_end,
        "rate_hz": (counts[:, 0] / recorded_s).tolist(),
        "rate_error_hz": (np.sqrt(counts[:, 0]) / recorded_s).tolist(),
        "gain_change": (shift * relative_fwhm).tolist(),
        "gain_change_error": (error * relative_fwhm).tolist(),
        "lines_keV": [line["true_keV"] for line in sharpest],
        "relative_fwhm": relative_fwhm if sharpest else None,
    }


def stability_warnings(record: dict[str, Any] | None) -> list[str]:
    """Says so if the gain moved enough to widen the lines."""
    if not record or not record["relative_fwhm"]:
        return []
    change, error = np.array([record["gain_change"], record["gain_change_error"]], float)
    change, error = change[np.isfinite(change)], error[np.isfinite(change)]
    if len(change) < 2:
        return []
    away = change - np.average(change, weights=error**-2)
    excess = np.sum((away / error) ** 2) - (len(change) - 1)
    spread = np.sqrt(max(excess, 0) / np.sum(error**-2))
    significant = excess > SIGNIFICANT_SIGMAS * np.sqrt(2 * len(change)) + SIGNIFICANT_SIGMAS**2
    if significant and spread > TOLERATED_FWHM / 2 * record["relative_fwhm"]:
        return [
            f"The gain moves by {np.ptp(change):.2%} during the run, which widens the lines. "
            "Apply the model to shorter stretches with --recalibrate."
        ]
    return []


def _sharpest_lines(lines: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], float]:
    """The line that fixes the gain best, with those as narrow, and its FWHM over its energy."""
    if not lines:
        return [], 1.0
    best = min(lines, key=lambda line: line["fitted_error_keV"] / line["true_keV"])
    relative_fwhm = best["fwhm_keV"] / best["true_keV"]
    alike = [
        line
        for line in lines
        if line["fwhm_keV"] / line["true_keV"] < 1.8 * relative_fwhm
        and line["area"] > 0.3 * best["area"]
    ]
    return alike, relative_fwhm


def _shifts(energy: np.ndarray, lines: list[dict[str, Any]]) -> np.ndarray:
    """Each event's relative distance from the nearest line."""
    if not lines:
        return np.full(len(energy), np.inf)
    centres = np.array([line["fitted_keV"] for line in lines])
    return energy / centres[np.searchsorted((centres[1:] + centres[:-1]) / 2, energy)] - 1


def _stretch(times_s: np.ndarray, shifts_fwhm: np.ndarray, knots: int) -> _Stretch:
    order = np.argsort(times_s, kind="stable")
    rows = np.unique(np.linspace(0, len(order) - 1, knots).astype(int))
    near = np.flatnonzero(np.abs(shifts_fwhm[order]) < SHIFT_EDGES_FWHM[-1])
    row_edges = np.append(-1, rows) + 0.5
    counts = np.histogram2d(near, shifts_fwhm[order[near]], (row_edges, SHIFT_EDGES_FWHM))[0]
    # N events span N - 1 intervals, which matters for the rate of many short files.
    return _Stretch(times_s[order[rows]].astype(float), np.c_[rows, np.cumsum(counts, axis=0)])


def _totals_at(stretch: _Stretch, times_s: np.ndarray) -> np.ndarray:
    place = np.interp(times_s, stretch.times_s, np.arange(len(stretch.times_s)))
    below = np.minimum(place.astype(int), len(stretch.times_s) - 2)
    share = (place - below)[:, None]
    return (1 - share) * stretch.totals[below] + share * stretch.totals[below + 1]


def _locate(counts: np.ndarray) -> tuple[float, float]:
    """The position of the line and its error, in FWHM, by a matched filter on a flat background."""
    centres = (SHIFT_EDGES_FWHM[1:] + SHIFT_EDGES_FWHM[:-1]) / 2
    places = np.linspace(-7, 7, 1401)
    z = (centres - places[:, None]) * FWHM_PER_SIGMA
    kernel = np.exp(-0.5 * z**2)
    best = int(np.argmax(kernel @ counts))
    far = np.abs(z[best]) > 3
    level, shape, z = counts[far].mean(), kernel[best], z[best]
    signal = shape @ (counts - level)
    if signal <= 3.5 * np.sqrt(shape**2 @ np.full(len(counts), max(level, 0.3))):
        return np.nan, np.nan
    expected = level + signal / (shape @ shape) * shape
    slope_error = np.sqrt((z * shape) ** 2 @ expected)
    return float(places[best]), float(2 * slope_error / signal / FWHM_PER_SIGMA)
