"""Fits records with the template, and tells which large pulses are clean and single-site."""

from dataclasses import dataclass, fields

import numpy as np

from .detector import Detector
from .robust import peak, spread
from .timing import delayed, locate_edges

CLEAN_SIGMAS = 3.5
ODD_SIGMAS = 7.0


@dataclass(frozen=True, eq=False)
class Pulses:
    """Records taken apart into a level, the tail of an earlier pulse, and their own pulse."""

    traces: np.ndarray
    """Positive, without the level and the tail; shape (events, samples)."""
    level: np.ndarray
    tail: np.ndarray
    """Multiples of ``Detector.tail``."""
    height: np.ndarray
    delay: np.ndarray
    """Samples by which the edge follows the template's."""

    def __len__(self) -> int:
        return len(self.height)

    def __getitem__(self, rows: np.ndarray) -> Pulses:
        return Pulses(*(getattr(self, field.name)[rows] for field in fields(self)))

    def at_rest(self) -> Pulses:
        """Those whose baseline no earlier pulse has raised."""
        rest, wander = peak(self.level)
        return self[self.level <= rest + 3 * wander]

    def aligned(self) -> np.ndarray:
        """Of unit height, with the edge where the template has it."""
        return delayed(self.traces / self.height[:, None].astype(np.float32), -self.delay)


def quiet_fit(detector: Detector) -> np.ndarray:
    """Weights, shape (3, samples), that give a positive record's level, tail and height."""
    parts = np.stack([np.ones(detector.samples), detector.tail, detector.template], axis=1)
    return np.linalg.pinv(parts * detector.quiet[:, None])


def search_reach(detector: Detector) -> int:
    """How far from its usual place an edge is looked for."""
    return int(4 * detector.edge_spread_samples + 1.5 * detector.rise_samples + 2)


def edge_delays(traces: np.ndarray, detector: Detector) -> np.ndarray:
    """Samples by which each positive pulse follows the template."""
    search = detector.edge_sample, search_reach(detector), detector.edge_width
    template = detector.template[None].astype(np.float32)
    return locate_edges(traces, *search) - locate_edges(template, *search)[0]


def edge_steps(traces: np.ndarray, delays: np.ndarray, detector: Detector) -> np.ndarray:
    """How much each pulse rises across its own edge. It falls as the rise time grows."""
    moved, edge = delayed(traces, -delays), detector.edge_sample
    width = max(detector.edge_width * 2 // 3, 2)
    return moved[:, edge : edge + width].mean(axis=1) - moved[:, edge - width : edge].mean(axis=1)


def earlier_tails(tails: np.ndarray) -> np.ndarray:
    """The fitted tails that come from an earlier pulse; 0 where noise explains the slope."""
    centre, sigma = peak(tails)
    return np.where(tails > centre + 3 * sigma, tails, 0).astype(np.float32)


def take_apart(records: np.ndarray, detector: Detector) -> Pulses:
    """Fit each record where no charge arrives, so that the pulse's shape does not matter."""
    traces = np.subtract(records, detector.baseline_level, dtype=np.float32)
    traces *= detector.polarity
    _, tail, height = quiet_fit(detector).astype(np.float32) @ traces.T
    traces -= earlier_tails(tail)[:, None] * detector.tail.astype(np.float32)
    level = traces[:, : detector.baseline_samples].mean(axis=1)
    traces -= level[:, None]
    return Pulses(traces, level, tail, height, edge_delays(traces, detector))


def large(pulses: Pulses, detector: Detector, wanted: int = 600) -> np.ndarray:
    """Marks pulses whose shape stands clear of the noise; the bar drops where they are few."""
    heights = np.sort(pulses.height)
    bar = np.clip(heights[-min(wanted, len(heights))], *detector.noise_rms * np.array([15, 180]))
    return pulses.height >= max(bar, 1e-3 * np.quantile(heights, 0.9), np.finfo(np.float32).tiny)


def oddness(pulses: Pulses, detector: Detector) -> np.ndarray:
    """How far each large pulse is from the single-site peak, in standard deviations.

    It is the worst of: the peak current, the charge that comes early, the charge that comes late,
    and the misfit of the baseline and the tail.
    """
    shapes = pulses.aligned()
    edge, rise = detector.edge_sample, max(detector.rise_samples, 2.0)
    width = max(round(rise / 8), 1)
    total = np.cumsum(shapes, axis=1)
    currents = total[:, 2 * width :] - 2 * total[:, width:-width] + total[:, : -2 * width]
    current = currents[:, max(edge - int(rise) - 2 * width, 0) : edge + int(rise)].max(axis=1)
    late_currents = currents[:, (detector.settled_sample + edge) // 2 - width :: width]
    jitter = np.median(spread(late_currents, axis=1) * pulses.height) / pulses.height
    centre, sigma = peak(current)
    for _ in range(3):  # a larger charge cloud gives a slightly lower current
        near = np.abs(current - centre) <= 4 * sigma
        if near.sum() >= 50 and np.ptp(pulses.height[near]) > 0:
            offset = pulses.height - np.median(pulses.height[near])
            current = current - np.polyfit(offset[near], current[near], 1)[0] * offset
            centre, sigma = peak(current)
    own = max(sigma**2 - np.median(jitter) ** 2, (0.5 * sigma) ** 2, (2e-3 * centre) ** 2)
    distance = np.abs(current - centre) / np.sqrt(own + jitter**2)
    core = distance <= max(2.5, np.quantile(distance, 0.1))

    residual = shapes - np.median(shapes[core], axis=0)
    residual -= residual[:, : detector.baseline_samples].mean(axis=1, keepdims=True)
    noise = np.hypot(detector.noise_rms / pulses.height, 1e-4)
    crest = min(edge + int(rise / 2), detector.settled_sample - 1)
    early = residual[:, : max(edge - int(rise / 2), 1)].mean(axis=1)
    late = residual[:, crest : detector.settled_sample].mean(axis=1)
    # A single site near the contact has little early charge, so a lack of it counts for less.
    for charge, lack_weight in ((early, 0.4), (late, 1.0)):
        offset = charge - np.median(charge[core])
        offset = np.maximum(offset, -lack_weight * offset)
        distance = np.maximum(distance, offset / np.hypot(spread(charge[core]), 0.3 * noise))
    for region in (slice(detector.baseline_samples), slice(detector.settled_sample, None)):
        misfit = residual[:, region].std(axis=1) / np.hypot(noise, 5e-4)
        distance = np.maximum(distance, 2 * misfit / max(np.median(misfit[core]), 0.5) - 1)
    return distance


def clean_pulses(pulses: Pulses, detector: Detector) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the large pulses that are surely single-site, and of those that are surely not."""
    chosen = large(pulses, detector)
    distance = np.full(len(pulses), np.nan)
    if chosen.any():
        distance[chosen] = oddness(pulses[chosen], detector)
    return distance <= CLEAN_SIGMAS, distance >= ODD_SIGMAS


def spaced(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of the rows, evenly spread."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
