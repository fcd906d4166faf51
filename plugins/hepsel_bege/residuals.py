"""What `pulsenet` sees of a record: how it differs from a good pulse, in standard deviations.

The record is averaged in bins that follow its edge, and fitted with a level, an earlier tail and
the mean good pulse. The residual is turned into components that are independent both under the
noise and under the scatter of good pulses' shapes, and each is divided by its expected size at
that height. A good pulse of any energy thus gives numbers near a standard normal distribution.
"""

from dataclasses import dataclass, fields

import numpy as np
from numba import njit

from hepsel import Artifact

from .detector import Detector
from .donors import Shapes
from .noise import Noise
from .shapes import search_reach
from .timing import locate_edges, room_for_sums, running_sum, steepest
from .vectors import WIDTH, project

BINS = WIDTH
SHAPE_FLOOR = 3e-4
"""No shape is trusted to better than this share of its height."""


@njit(cache=True, nogil=True, error_model="numpy")
def bin_records(
    records: np.ndarray,
    total: np.ndarray,
    layout: np.ndarray,
    search: np.ndarray,
    anchor: float,
    quiet: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means of bins that are moved to each record's edge, how far, and the misfits.

    ``total`` is room for a running sum. The means are zero beyond the last bin, up to ``BINS``.
    Only the second misfit, the roughness, is set.
    """
    (events, samples), bins = records.shape, layout.shape[1]
    first, last, width, polarity = search
    means = np.zeros((events, BINS), np.float32)
    delays, misfits = np.empty(events, np.float32), np.empty((events, 2), np.float32)
    ends, sums = np.zeros(bins + 1), np.zeros(bins + 1)
    lefts = np.empty(bins, np.int32)
    below, above = np.empty(bins, total.dtype), np.empty(bins, total.dtype)
    for event in range(events):
        misfits[event, 1] = _roughness(records, event, quiet)
        running_sum(records[event], total)
        delay = steepest(total, first, last, width, polarity) - anchor
        delays[event] = delay = delay if abs(delay) <= samples else 0.0
        # The look-ups have a loop of their own, so that the arithmetic is vectorised.
        for j in range(bins):
            ends[np.uintp(j + 1)] = end = layout[0, j] + delay * layout[1, j]
            lefts[j] = np.int32(min(end, samples - 1.0))
        for j in range(bins):
            below[j], above[j] = total[np.uint32(lefts[j])], total[np.uint32(lefts[j] + 1)]
        for j in range(bins):
            after, rise = np.uintp(j + 1), np.float64(above[j]) - below[j]
            sums[after] = below[j] + (ends[after] - lefts[j]) * rise
        origin = np.float64(records[event, 0])
        for j in range(bins):
            after = np.uintp(j + 1)
            means[event, j] = polarity * (
                (sums[after] - sums[j]) / (ends[after] - ends[j]) - origin
            )
    return means, delays, misfits


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _roughness(records: np.ndarray, event: int, quiet: np.ndarray) -> np.float32:
    """The summed squares of the changes over one sample and over a few, less a steady slope's part.

    Either lag alone would be blind to some frequencies.
    """
    roughness, lag = np.float32(0), np.uintp(quiet[2])
    for start, stop in ((0, quiet[0]), (quiet[1], records.shape[1])):
        count, total, squares = stop - start - quiet[2], np.float32(0), np.float32(0)
        for i in range(count):
            at = np.uintp(start + i)
            value = np.float32(records[event, at])
            change = np.float32(records[event, at + lag]) - value
            step = np.float32(records[event, at + np.uintp(1)]) - value
            total += change
            squares += change * change + step * step
        roughness += squares - total * total / np.float32(max(count, 1))
    return roughness


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _standardise(
    means: np.ndarray,
    delays: np.ndarray,
    misfits: np.ndarray,
    projection: np.ndarray,
    scatter: np.ndarray,
    tail_drift: np.ndarray,
    top: float,
    edge_width: int,
) -> None:
    """Replace the means by the network's inputs, and set the first misfit."""
    parts = np.empty(BINS, np.float32)
    one, soft, weights = np.float32(1), np.float32(1 / 64), projection.copy()  # a copy is aligned
    for event in range(len(means)):
        project(means[event], weights, parts)
        # The bins moved along the earlier pulse's tail, too.
        moved = parts[1] * delays[event]
        height = parts[0] - moved * tail_drift[0]
        for k in range(BINS):
            part = (parts[k] - moved * tail_drift[k]) / np.sqrt(one + height * height * scatter[k])
            parts[k], means[event, k] = part, part / np.sqrt(one + soft * part * part)
        parts[0] = parts[1] = squares = np.float32(0)
        for k in range(BINS):
            squares += parts[k] * parts[k]
        misfits[event, 0] = squares / (BINS - 3)
        means[event, 0] = 1.5 * np.arcsinh(np.float32(min(height, top) / 4)) - 3
        means[event, 2] = delays[event] / edge_width


def _bin_layout(detector: Detector, reach: int) -> np.ndarray:
    """Each bin's end, and the share of the edge's delay by which that end moves."""
    edge, samples = detector.edge_sample, detector.samples
    scale = max(0.6 * detector.rise_samples, 2.0)
    first, last = np.arcsinh(np.array([-edge, samples - edge]) / scale)
    for count in range(BINS, 8 * BINS):
        wanted = np.unique(np.rint(edge + scale * np.sinh(np.linspace(first, last, count + 1))))[1:]
        if len(wanted) > BINS:
            break
        stops = wanted
    # Bins around the edge move with it. The outer ones stretch, since the record's ends stay.
    start = max(edge - 3 * detector.rise_samples, min(1.25 * reach, edge))
    stop = min(edge + 3 * detector.rise_samples, max(samples - 1.25 * reach, edge))
    return np.array([stops, np.interp(stops, [0, start, stop, samples], [0, 1, 1, 0])])


@dataclass(frozen=True, eq=False)
class Residuals:
    """The learned map from records to the network's inputs."""

    layout: np.ndarray
    search: np.ndarray
    """The first and last place to look for the edge, the window's width, and the polarity."""
    anchor: float
    """Where that search finds the template's edge."""
    quiet: np.ndarray
    """The end of the baseline, the start of the tail, and the lag of the roughness."""
    projection: np.ndarray
    """From bin means to the height, the earlier tail, nothing, and the residual's components,
    all in units of their noise."""
    scatter: np.ndarray
    """The variance that good pulses' shapes add to each of those, at unit height."""
    tail_drift: np.ndarray
    top: float
    """The greatest height that the network was trained on, in units of its noise."""
    height_noise: float

    @classmethod
    def learn(cls, good: Shapes, detector: Detector, noise: Noise) -> Residuals:
        edge, samples, width = detector.edge_sample, detector.samples, detector.edge_width
        template = detector.template[None].astype(np.float32)
        anchor = float(locate_edges(template, edge, search_reach(detector), width)[0])
        reach = int(min(search_reach(detector), 0.7 * edge, 0.7 * (samples - edge)))
        first, last = max(round(anchor) - reach, width), min(round(anchor) + reach, samples - width)
        layout, search = _bin_layout(detector, reach), np.array([first, last, width, 1])

        stops = layout[0].astype(int)
        member = (
            np.searchsorted(stops, np.arange(samples), "right") == np.arange(len(stops))[:, None]
        )
        averaging = member / member.sum(axis=1, keepdims=True)
        whiten = np.linalg.inv(np.linalg.cholesky(averaging @ noise.covary(averaging).T))
        lag = max(round(detector.rise_samples / 16), 1)
        quiet = np.array([detector.baseline_samples, detector.settled_sample, lag])
        total = room_for_sums(good.traces)
        shapes = bin_records(good.traces, total, layout, search, anchor, quiet)[0]
        shapes = shapes[:, : len(stops)]
        weights = np.minimum(good.height, np.quantile(good.height, 0.9)) ** 2
        mean = np.average(shapes, axis=0, weights=weights)

        parts = whiten @ np.array([np.ones(len(stops)), averaging @ detector.tail, mean]).T
        fit = np.linalg.pinv(parts)
        sizes = np.linalg.norm(fit, axis=1)
        rest = np.linalg.svd(parts)[0][:, 3:].T @ whiten
        changes = (shapes - mean) * np.sqrt(weights / weights.sum())[:, None]
        rest = np.linalg.eigh(rest @ changes.T @ changes @ rest.T)[1][:, ::-1].T @ rest
        fitted = (fit / sizes[:, None])[[2, 1]] @ whiten
        projection = np.vstack([fitted, np.zeros(len(stops)), rest])

        own_noise = np.average(good.height**-2.0, weights=weights)
        scatter = np.maximum(((changes @ projection.T) ** 2).sum(axis=0) - 0.8 * own_noise, 0)
        scatter += SHAPE_FLOOR**2 * (projection**2).sum(axis=1)
        movement = np.convolve(np.r_[0, layout[1]], [0.5, 0.5], "valid")
        drift = projection @ (averaging @ np.gradient(detector.tail) * movement) * sizes[1]
        unused = (0, BINS - len(stops))
        return cls(
            layout,
            np.array([first, last, width, detector.polarity]),
            anchor,
            quiet,
            np.ascontiguousarray(np.pad(projection.T, unused), np.float32),
            np.pad(scatter * sizes[2] ** 2, unused).astype(np.float32),
            np.pad(drift, unused).astype(np.float32),
            float(good.height[-1] / sizes[2]),
            float(sizes[2]),
        )

    def __call__(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's inputs, and two misfits: the mean squared residual and the roughness."""
        inputs, delays, misfits = bin_records(
            records, room_for_sums(records), self.layout, self.search, self.anchor, self.quiet
        )
        scales = self.top, self.search[2]
        _standardise(
            inputs, delays, misfits, self.projection, self.scatter, self.tail_drift, *scales
        )
        return inputs, misfits

    def to_artifact(self) -> Artifact:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_artifact(cls, learned: Artifact) -> Residuals:
        return cls(**{field.name: learned[field.name] for field in fields(cls)})
