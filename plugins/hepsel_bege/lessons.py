"""Labelled records for training `pulsenet`, made from the run's own pulses and noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .anomalies import log_uniform
from .donors import Shapes
from .injector import Injector, anomaly_shares

CHUNK_SAMPLES = 4_000_000
USES_OF_A_SHAPE = 8
LOW_RANGE = (3.0, 60.0)
"""Heights, in units of their noise, at which the classes are hard to tell apart."""
LOW_SHARE = 0.6
OWN_ODD_SHARE = 0.25
"""The share of the anomalies that are scaled copies of the run's own, where it has many."""


@dataclass(frozen=True, eq=False)
class Lessons:
    """Draws good and anomalous records with one distribution of heights."""

    injector: Injector
    good: Shapes
    odd: Shapes
    height_noise: float
    left_out: Sequence[str] = ()

    def good_records(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        for size in self._chunks(count):
            yield self._records(self.good, size, rng)

    def anomalous_records(self, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        # A handful of real outliers would only be learned by heart.
        own = round(min(OWN_ODD_SHARE * count, 100 * len(self.odd)))
        for size in self._chunks(own):
            yield self._records(self.odd, size, rng)
        for kind, share in anomaly_shares(self.left_out).items():
            for size in self._chunks(round(share * (count - own))):
                shapes = self.injector.anomalies(kind, self.good, 2 + size // USES_OF_A_SHAPE, rng)
                yield self._records(shapes, size, rng)

    def _chunks(self, count: int) -> list[int]:
        most = max(CHUNK_SAMPLES // self.injector.detector.samples, 100)
        return [min(most, count - start) for start in range(0, count, most)]

    def _records(self, shapes: Shapes, count: int, rng: np.random.Generator) -> np.ndarray:
        low, high = self.height_noise * np.array(LOW_RANGE)
        top = max(np.quantile(self.good.height, 0.99), 2 * low)
        heights = np.where(
            rng.random(count) < LOW_SHARE,
            log_uniform(low, min(high, top), count, rng),
            log_uniform(low, top, count, rng),
        )
        return self.injector.records(shapes, shapes.pick(heights, rng), heights, rng)
