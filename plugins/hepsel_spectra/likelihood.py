"""Binned Poisson likelihood fits, with covariance, goodness of fit and pulls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .binned import Binned
from .distributions import chi2_tail

Values = Mapping[str, float]
Shape = Callable[[np.ndarray, Values], np.ndarray]
"""Expected counts between bin edges, given parameters by name."""

TINY_COUNTS = 1e-9
MOST_CALLS = 20_000
COUNTS_PER_GROUP = 5
"""Bins are pooled to this expectation for the goodness of fit, so that χ² applies."""


class Parameter(NamedTuple):
    """A starting value, a rough uncertainty (zero fixes the parameter) and bounds."""

    start: float
    step: float
    low: float = -np.inf
    high: float = np.inf


@dataclass(frozen=True)
class Fit:
    """The maximum of the likelihood. ``covariance`` follows the order of ``values``."""

    data: Binned
    values: dict[str, float]
    covariance: np.ndarray
    expected: np.ndarray
    deviance: float
    converged: bool
    free: int
    at_bound: tuple[str, ...]

    def error(self, name: str) -> float:
        index = list(self.values).index(name)
        return float(np.sqrt(self.covariance[index, index]))

    @property
    def pulls(self) -> np.ndarray:
        """Signed roots of each bin's deviance, near a unit Gaussian. Zero where hidden."""
        return _pulls(self.data.counts, self.expected) * self.data.visible

    def goodness(self) -> dict[str, Any]:
        """Pearson's χ² over pooled bins, its degrees of freedom and its p-value."""
        counts, expected = self.data.counts[self.data.visible], self.expected[self.data.visible]
        starts, pooled = [0], 0.0
        for index, in_bin in enumerate(expected[:-1].tolist(), 1):
            pooled += in_bin
            if pooled >= COUNTS_PER_GROUP:
                starts.append(index)
                pooled = 0.0
        if len(starts) > 1 and expected[starts[-1] :].sum() < COUNTS_PER_GROUP:
            starts.pop()
        seen, due = (np.add.reduceat(each, starts) for each in (counts, expected))
        chi2, ndf = float(np.sum((seen - due) ** 2 / due)), len(starts) - self.free
        p_value = chi2_tail(chi2, ndf) if ndf > 0 else None
        return {"chi2": chi2, "ndf": max(ndf, 0), "p_value": p_value}

    def record(self) -> dict[str, Any]:
        """Everything about the fit, for summary.json."""
        return {
            "converged": self.converged,
            "parameters": {
                name: {"value": value, "error": self.error(name)}
                for name, value in self.values.items()
            },
            "covariance": rounded(self.covariance),
            "at_bound": list(self.at_bound),
            **self.goodness(),
            "edges_keV": np.round(self.data.edges, 4).tolist(),
            "counts": self.data.counts.tolist(),
            "expected": rounded(self.expected),
            "pulls": np.round(self.pulls, 2).tolist(),
        }


def rounded(values: np.ndarray) -> list[Any]:
    """Nested lists with six significant digits, which keeps summary.json small."""
    return [rounded(value) if np.ndim(value) else float(f"{value:.6g}") for value in values]


def _pulls(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    log_ratio = np.log(np.maximum(counts, TINY_COUNTS) / expected)
    deviance = 2 * (expected - counts + counts * log_ratio)
    return np.sign(counts - expected) * np.sqrt(np.abs(deviance))


def approach(
    data: Binned, shape: Shape, parameters: Mapping[str, Parameter]
) -> tuple[float, dict[str, Parameter]]:
    """The deviance, and starting values near the maximum, by least squares on the pulls.

    From far away, and among correlated parameters, this takes a twentieth of MIGRAD's calls.
    """
    from scipy.optimize import least_squares

    start, step, low, high = np.array(list(parameters.values()), float).T
    visible = data.visible

    def pulls(values: np.ndarray) -> np.ndarray:
        expected = shape(data.edges, dict(zip(parameters, values.tolist(), strict=True)))
        return _pulls(data.counts[visible], expected[visible] + TINY_COUNTS)

    start = np.clip(start, low, high)
    found = least_squares(pulls, start, bounds=(low, high), x_scale=step, ftol=1e-5, max_nfev=80)
    pairs = zip(parameters.items(), found.x.tolist(), strict=True)
    return 2 * found.cost, {name: p._replace(start=best) for (name, p), best in pairs}


def fit_counts(data: Binned, shape: Shape, parameters: Mapping[str, Parameter]) -> Fit:
    """Maximise the Poisson likelihood of ``data`` with MIGRAD."""
    from iminuit import Minuit

    names = list(parameters)
    start, step, low, high = np.array(list(parameters.values()), float).T
    visible = data.visible
    counts = data.counts[visible]
    saturated = float(counts @ np.log(np.maximum(counts, TINY_COUNTS)) - counts.sum())

    def expect(values: np.ndarray, bins: np.ndarray | slice = visible) -> np.ndarray:
        named = dict(zip(names, values.tolist(), strict=True))
        return np.maximum(shape(data.edges, named)[bins], 0) + TINY_COUNTS

    def deviance(values: np.ndarray) -> float:
        expected = expect(values)
        return 2 * (expected.sum() - counts @ np.log(expected) + saturated)

    # MIGRAD cannot leave a bound that it starts on.
    inset = np.minimum(0.05 * step, (high - low) / 4)
    minuit = Minuit(deviance, np.clip(start, low + inset, high - inset), name=names)
    minuit.errors = np.where(step > 0, step, 1)
    minuit.limits = list(zip(low, high, strict=True))
    minuit.fixed = step == 0
    minuit.strategy = 0
    minuit.migrad(ncall=MOST_CALLS)
    best = np.array(minuit.values)
    at_bound = (step > 0) & (np.minimum(best - low, high - best) < 0.01 * step)
    varied = np.flatnonzero((step > 0) & ~at_bound)
    return Fit(
        data=data,
        values=dict(zip(names, best.tolist(), strict=True)),
        covariance=_covariance(expect, best, step, varied),
        expected=expect(best, slice(None)),
        deviance=float(deviance(best)),
        converged=bool(minuit.valid),
        free=len(varied),
        at_bound=tuple(name for name, stuck in zip(names, at_bound, strict=True) if stuck),
    )


def _covariance(
    expect: Callable[[np.ndarray], np.ndarray],
    best: np.ndarray,
    step: np.ndarray,
    varied: np.ndarray,
) -> np.ndarray:
    """The inverse Fisher information. Unlike HESSE it stays positive beside a bound."""
    expected = expect(best)
    nudges = 1e-3 * np.diag(step)[varied]
    slopes = np.array([expect(best + nudge) - expected for nudge in nudges]) / 1e-3
    slopes = slopes.reshape(len(varied), len(expected))
    # The ridge gives a parameter that the data do not constrain a huge error, not a zero one.
    information = (slopes / expected) @ slopes.T + 1e-8 * np.eye(len(varied))
    covariance = np.zeros((len(best), len(best)))
    scale = np.outer(step[varied], step[varied])
    covariance[np.ix_(varied, varied)] = np.linalg.inv(information) * scale
    return covariance
