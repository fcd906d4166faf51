"""Trigger walk: a small pulse sits elsewhere in its record than a large one."""

from dataclasses import dataclass, replace

import numpy as np

from .detector import Detector
from .robust import peak, spread
from .shapes import Pulses, edge_delays, edge_steps
from .timing import delayed

_FEWEST_TIMED = 40
_LOOSENING = 0.35


def _height_and_sharpness(
    traces: np.ndarray, delays: np.ndarray, detector: Detector
) -> tuple[np.ndarray, np.ndarray]:
    """The step from baseline to tail, and the share of it that is made at the edge."""
    before, after = slice(detector.baseline_samples), slice(detector.settled_sample, None)
    step = traces[:, after].mean(axis=1) - traces[:, before].mean(axis=1)
    heights = step / detector.template[after].mean()
    return heights, edge_steps(traces, delays, detector) / np.maximum(heights, 1e-30)


@dataclass(frozen=True, eq=False)
class Walk:
    """How much later than large pulses, and how much less steadily, small ones rise."""

    log_height: np.ndarray
    delay: np.ndarray
    jitter: np.ndarray

    @classmethod
    def measure(
        cls, pulses: Pulses, good: np.ndarray, detector: Detector, noise: np.ndarray
    ) -> Walk:
        """From the run's small pulses, less what the noise does to the measurement itself."""
        if good.sum() < _FEWEST_TIMED:
            return cls(*np.zeros((3, 1)))
        usual, steady = peak(pulses.delay[good])
        top = np.median(pulses.height[good])
        pulses = pulses[pulses.height < top]
        heights, sharpness = _height_and_sharpness(pulses.traces, pulses.delay, detector)
        points, low = [], 4 * detector.noise_rms
        while low < top / 1.5:
            taller = np.sort(heights[heights >= low])
            if len(taller) < 3 * _FEWEST_TIMED:
                break
            high = max(1.3 * low, taller[3 * _FEWEST_TIMED - 1])
            group = (heights >= low) & (heights <= high)
            height, low = np.median(heights[group]), np.nextafter(high, np.inf)
            copies = np.float32(height) * detector.template.astype(np.float32) + noise
            delays = edge_delays(copies, detector)
            expected = _height_and_sharpness(copies, delays, detector)[1]
            # Slow pulses are late for another reason, so only the sharper pulses are timed.
            bar = np.quantile(expected, 0.35)
            timed = pulses.delay[group & (sharpness >= bar)]
            if len(timed) >= _FEWEST_TIMED / 2 and height < top:
                blurred = delays[expected >= bar]
                variance = spread(timed) ** 2 - spread(blurred) ** 2 - steady**2
                delay = np.median(timed) - np.median(blurred) - usual
                error = max(spread(timed), 0.1) / np.sqrt(len(timed))
                points.append((height / top, delay, variance, error, 2 * error * spread(timed)))
        if not points:
            return cls(*np.zeros((3, 1)))
        ratios, delay, variance, delay_error, variance_error = np.transpose(points)
        grid = np.r_[ratios, 1]
        # The measured delays depart from a power law only as far as they are significant.
        law = _power_law(ratios, delay, delay_error, grid, (0.25, 0.5, 0.75, 1))
        excess = delay - law[:-1]
        law[:-1] += excess * np.clip(1 - 2 * (delay_error / (abs(excess) + 1e-9)) ** 2, 0, 1)
        variance = _power_law(ratios, variance, variance_error + 0.01, grid, (1, 1.5, 2))
        return cls(np.log(grid * top), law, np.sqrt(variance.clip(0)))

    def loosened(self) -> Walk:
        """With more jitter where the walk is large, so that nothing learns its exact size."""
        return replace(self, jitter=np.hypot(self.jitter, _LOOSENING * self.delay))

    def draw(
        self, heights: np.ndarray, sources: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Delays for pulses that are scaled to ``heights`` from the heights ``sources``.

        They are whole samples, which leave a pulse's own noise as it is.
        """
        delay, variance = (
            np.interp(np.log(heights), self.log_height, y)
            - np.interp(np.log(sources), self.log_height, y)
            for y in (self.delay, self.jitter**2)
        )
        return np.rint(rng.normal(delay, np.sqrt(variance.clip(0)))).astype(int)

    def changes(self, template: np.ndarray) -> np.ndarray:
        """How the mean pulse of each measured height differs from one that does not walk."""
        copies = np.tile(template.astype(np.float32), (len(self.delay), 1))
        moved = sum(delayed(copies, self.delay + side * self.jitter) for side in (-1, 1)) / 2
        return np.exp(self.log_height)[:, None] * (moved - copies)


def _power_law(
    x: np.ndarray, y: np.ndarray, errors: np.ndarray, grid: np.ndarray, powers: tuple[float, ...]
) -> np.ndarray:
    """The best fit of ``a * (x**-power - 1)`` among those powers, on the grid."""
    fits = []
    for power in powers:
        shape = (x**-power - 1) / errors
        size = shape @ (y / errors) / (shape @ shape)
        fits.append((np.sum((y / errors - size * shape) ** 2), size, power))
    _, size, power = min(fits)
    return size * (grid**-power - 1)
