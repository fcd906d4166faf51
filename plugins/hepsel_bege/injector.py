"""Builds whole records, as the digitizer would have written them, around scaled pulses."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numba import njit

from .anomalies import FAMILY
from .detector import Detector
from .donors import Donors, Shapes
from .noise import Noise
from .profile import Profile
from .robust import unexplained_variance
from .shapes import Pulses, earlier_tails, edge_delays, quiet_fit
from .timing import delayed
from .walk import Walk


@njit(cache=True, nogil=True)
def _compose(
    shapes: np.ndarray, noise: np.ndarray, tail: np.ndarray, picks: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """``picks``: shape, delay, noise trace and its start. ``sizes``: pulse, noise, tail, level."""
    samples = len(tail)
    records = np.empty((len(picks), samples), np.float32)
    for event in range(len(picks)):
        row, delay, trace, start = picks[event]
        height, strength, earlier, level = sizes[event]
        record, shape, stretch = records[event], shapes[row], noise[trace, start:]
        for i in range(samples):
            record[i] = level + earlier * tail[i] + strength * stretch[i]
        first, last = max(delay, 0), samples + min(delay, 0)
        middle, moved = record[first:last], shape[first - delay :]
        for i in range(len(middle)):
            middle[i] += height * moved[i]
        record[:first] += height * shape[0]
        record[last:] += height * shape[-1]
    return records


@dataclass(frozen=True, eq=False)
class Injector:
    """Noise, baselines and trigger timing like the run's."""

    detector: Detector
    noise: np.ndarray
    """Traces at least one record long."""
    levels: np.ndarray
    tails: np.ndarray
    walk: Walk

    @classmethod
    def like(
        cls,
        donors: Donors,
        profile: Profile,
        noise: Noise | np.ndarray,
        rng: np.random.Generator,
    ) -> Injector:
        """``noise`` is a model to draw from, or real traces, which bring their own slopes."""
        detector = profile.detector
        seen: Pulses = donors.pulses[donors.good] if donors.good.sum() >= 5 else donors.pulses
        if isinstance(noise, Noise):
            drawn = noise.before_rounding() if detector.whole_numbers else noise
            traces = drawn.draw(max(6_000_000 // detector.samples, 500), rng)
            missing = unexplained_variance(seen.tail, noise.scatter(quiet_fit(detector)[1]))
            tails = earlier_tails(seen.tail) + rng.normal(0, missing**0.5, len(seen))
        else:
            traces, tails = noise, np.zeros(len(seen))
        return cls(detector, traces, seen.level, tails, profile.walk)

    def records(
        self, shapes: Shapes, rows: np.ndarray, heights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Records of float32 in the input's unit and polarity, one for each row and height."""
        detector, count = self.detector, len(rows)
        delays = self.walk.draw(heights, shapes.height[rows], rng)
        picks = [
            rows,
            np.clip(delays, -detector.samples // 4, detector.samples // 4),
            rng.integers(len(self.noise), size=count),
            rng.integers(self.noise.shape[1] - detector.samples + 1, size=count),
        ]
        # The scaled pulse brings a share of the noise with it.
        strength = np.sqrt(np.maximum(1 - (heights / shapes.height[rows]) ** 2, 0))
        baseline = rng.integers(len(self.levels), size=count)
        sizes = detector.polarity * np.array(
            [heights, strength, self.tails[baseline], self.levels[baseline]]
        )
        sizes[3] += detector.baseline_level
        records = _compose(
            shapes.traces,
            self.noise,
            detector.tail.astype(np.float32),
            np.stack(picks, axis=1),
            np.ascontiguousarray(sizes.T, np.float32),
        )
        return np.rint(records, out=records) if detector.whole_numbers else records

    def anomalies(self, kind: str, good: Shapes, count: int, rng: np.random.Generator) -> Shapes:
        """Shapes of one kind. Half rise when a good pulse would, as under a constant-fraction
        trigger, and the others where their making left them."""
        made = good[np.sort(rng.integers(len(good), size=count))]
        mixed = rng.permutation(count)
        traces = np.empty_like(made.traces)
        traces[mixed] = FAMILY[kind][0](made.traces[mixed], self.detector, rng)
        if kind in ("multi-site", "slow"):
            late = edge_delays(traces[::2], self.detector)
            traces[::2] = delayed(traces[::2], edge_delays(made.traces[::2], self.detector) - late)
        height = np.full(count, np.inf) if kind in ("noise", "fast") else made.height
        return Shapes(traces, height, made.source)


def anomaly_shares(left_out: Iterable[str] = ()) -> dict[str, float]:
    """Each kind's share of the anomalies, without the kinds that are left out."""
    shares = {kind: share for kind, (_, share) in FAMILY.items() if kind not in left_out}
    return {kind: share / sum(shares.values()) for kind, share in shares.items()}
