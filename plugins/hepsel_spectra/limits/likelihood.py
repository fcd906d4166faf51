"""The binned Poisson likelihood of a search, and its fit to many data sets at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

FLOOR = 1e-6
"""Counts that a bin expects at the least. Zero has no logarithm, and breaks pyhf's fits."""

_TOLERANCE = 1e-7
_MAX_STEPS = 200
_MAX_HALVINGS = 30


@dataclass(frozen=True)
class Counting:
    """Counts in bins, and what signal and background would put there.

    The parameters are, in order: the signal events, one factor for each ``free`` shape (none of
    these is negative), and the pulls of the two log-normal uncertainties. A data set is the
    counts followed by the measured values of those pulls, which are 0 in the real experiment.
    """

    observed: ArrayLike
    signal: ArrayLike = 1.0
    """The signal's shape; only its proportions matter."""
    background: ArrayLike | None = None
    """Counts expected from the background that is known. With none, and no free shapes, every
    count may be signal."""
    free: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Background shapes whose sizes are fitted."""
    signal_uncertainty: float = 0.0
    """Relative, and common to all bins."""
    background_uncertainty: float = 0.0
    """Relative, and common to all bins but the control bins."""
    control_bins: int = 0
    """How many of the last bins count a separate measurement of the background."""

    @cached_property
    def counts(self) -> np.ndarray:
        return np.atleast_1d(np.asarray(self.observed, float))

    @cached_property
    def data(self) -> np.ndarray:
        return np.r_[self.counts, 0.0, 0.0]

    @cached_property
    def shapes(self) -> np.ndarray:
        """(1 + free shapes, bins): the signal with unit sum, then the free backgrounds."""
        signal = np.ones_like(self.counts) * self.signal
        return np.array([signal / signal.sum(), *self.free.values()])

    @cached_property
    def known(self) -> np.ndarray:
        floor = np.full_like(self.counts, FLOOR)
        return floor if self.background is None else np.maximum(self.background, floor)

    @cached_property
    def searched(self) -> np.ndarray:
        """A mask of the bins that are not control bins."""
        return np.arange(len(self.counts)) < len(self.counts) - self.control_bins

    @cached_property
    def factors(self) -> np.ndarray:
        """What one standard deviation multiplies the signal and the background by.

        A limit is at risk when either is smaller than thought.
        With these factors one deviation downward is the full stated uncertainty.
        """
        return 1 / (1 - np.array([self.signal_uncertainty, self.background_uncertainty]))

    def _parts(self, parameters: np.ndarray) -> tuple[np.ndarray, ...]:
        gain = self.factors[0] ** parameters[..., -2:-1]
        scale = np.where(self.searched, self.factors[1] ** parameters[..., -1:], 1)
        signal = parameters[..., :1] * gain * self.shapes[0]
        background = (self.known + parameters[..., 1:-2] @ self.shapes[1:]) * scale
        return signal, background, gain, scale

    def expected(self, parameters: np.ndarray) -> np.ndarray:
        """The mean data set of each row of parameters."""
        signal, background, *_ = self._parts(parameters)
        return np.concatenate([signal + background, parameters[..., -2:]], axis=-1)

    def deviance(self, parameters: np.ndarray, data: np.ndarray) -> np.ndarray:
        """-2 ln L, less its value for a perfect description."""
        mean = self.expected(parameters)
        counts, rates = data[..., :-2], mean[..., :-2]
        poisson = rates - counts + counts * np.log(np.maximum(counts, 1e-300) / rates)
        return 2 * poisson.sum(-1) + ((data[..., -2:] - mean[..., -2:]) ** 2).sum(-1)

    def fit(
        self, data: np.ndarray, events: float | None = None, start: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best parameters and their deviance, for one data set or for rows of them.

        ``events`` fixes the signal. Newton's method runs on all rows together, which makes
        toys affordable: a general minimiser takes a thousand times longer over each.
        """
        rows = np.atleast_2d(data)
        if start is None:
            share = (rows[:, :-2].sum(1, keepdims=True) + 1) / len(self.shapes)
            start = np.hstack([share / self.shapes.sum(1), rows[:, -2:]])
        best = np.array(np.atleast_2d(start))
        if events is not None:
            best[:, 0] = events
        deviance = self.deviance(best, rows)
        moving = np.arange(len(rows))
        for _ in range(_MAX_STEPS):
            step, promise = self._newton_step(best[moving], rows[moving], events is not None)
            moving, step = moving[promise > _TOLERANCE], step[promise > _TOLERANCE]
            waiting = moving
            for _ in range(_MAX_HALVINGS):
                if not len(waiting):
                    break
                trial = best[waiting] + step
                trial[:, :-2] = np.where(trial[:, :-2] > 1e-12, trial[:, :-2], 0)
                reached = self.deviance(trial, rows[waiting])
                better = reached <= deviance[waiting] + _TOLERANCE / 100
                best[waiting[better]], deviance[waiting[better]] = trial[better], reached[better]
                waiting, step = waiting[~better], step[~better] / 2
            moving = np.setdiff1d(moving, waiting, assume_unique=True)
            if not len(moving):
                break
        return (best, deviance) if data.ndim == 2 else (best[0], deviance[0])

    def _newton_step(
        self, parameters: np.ndarray, data: np.ndarray, signal_fixed: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A step that stops at the first bound, and the fall in deviance without that stop."""
        signal, background, gain, scale = self._parts(parameters)
        rates, counts = signal + background, data[:, :-2]
        slopes = np.empty((*parameters.shape, len(self.counts)))
        slopes[:, 0] = gain * self.shapes[0]
        slopes[:, 1:-2] = scale[:, None] * self.shapes[1:]
        slopes[:, -2] = signal * np.log(self.factors[0])
        slopes[:, -1] = background * self.searched * np.log(self.factors[1])
        gradient = np.einsum("tpb,tb->tp", slopes, 1 - counts / rates)
        gradient[:, -2:] += parameters[:, -2:] - data[:, -2:]
        # An empty bin has no curvature; a little keeps the matrix invertible.
        weights = np.where(counts > 0, counts / rates**2, 1e-3 / (rates + 1))
        curvature = (slopes * weights[:, None]) @ slopes.transpose(0, 2, 1)
        diagonal = np.einsum("tpp->tp", curvature)
        diagonal *= 1 + 1e-9
        diagonal[:, -2:] += 1

        at_bound = parameters == 0
        at_bound[:, -2:] = False
        held = at_bound & (gradient >= 0)
        held[:, 0] |= signal_fixed
        step = np.zeros_like(gradient)
        rows = np.arange(len(step))
        while len(rows):
            loose = ~held[rows]
            matrix = curvature[rows] * (loose[:, None] & loose[:, :, None])
            np.einsum("tpp->tp", matrix)[held[rows]] = 1
            step[rows] = -np.linalg.solve(matrix, (gradient[rows] * loose)[..., None])[..., 0]
            outward = at_bound & ~held & (step < 0)
            held |= outward
            rows = np.flatnonzero(outward.any(1))

        promise = -(gradient * step).sum(1)
        overshoot = (-step[:, :-2] / np.maximum(parameters[:, :-2], 1e-100)).max(1)
        return step / np.maximum(overshoot, 1)[:, None], promise


def q_tilde(events: float, fitted_events: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """The one-sided test statistic, from the rise in deviance when the signal is fixed."""
    return np.where(fitted_events < events, np.maximum(rise, 0), 0)
