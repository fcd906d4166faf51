"""CLs upper limits on the number of signal events, by a method that suits the counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, log_ndtr, logsumexp, ndtr, pdtr

from hepsel import HepselError

from .likelihood import Counting, q_tilde

BAND_SIGMAS = np.array([-2, -1, 0, 1, 2])
MANY_COUNTS = 100
"""Background under the signal from which the asymptotic formulas are used."""
MANY_CONTROL_COUNTS = 10
TOYS = 20_000


@dataclass(frozen=True)
class UpperLimit:
    """Limits in signal events, summed over the bins."""

    observed: float
    expected: tuple[float, ...]
    """At -2, -1, 0, +1 and +2 standard deviations, over repeats of the run without signal."""
    method: Literal["exact", "toys", "asymptotic"]


def upper_limit(search: Counting, level: float = 0.9, toys: int = TOYS) -> UpperLimit:
    """Observed and expected CLs limits at the confidence ``level``."""
    size = 1 - level
    background = search.expected(search.fit(search.data, events=0)[0])[:-2]
    under_signal = 1 / (search.shapes[0] ** 2 / background).sum()
    few = under_signal < MANY_COUNTS or any(search.counts[~search.searched] < MANY_CONTROL_COUNTS)
    one_bin = len(search.counts) == 1 and not search.free
    if one_bin and (few or not search.background_uncertainty):
        return exact_limit(search, size)
    return toy_limit(search, size, toys) if few else asymptotic_limit(search, size)


def _crossing(log_cls: Callable[[float], float], size: float, guess: float) -> float:
    """Where CLs falls to ``size``. The bracket grows until it holds the answer."""
    low = high = guess
    for _ in range(60):
        if log_cls(high) > np.log(size):
            low, high = high, 2 * high
        elif log_cls(low) <= np.log(size):
            low, high = low / 2, low
        else:
            return float(brentq(lambda x: log_cls(x) - np.log(size), low, high, rtol=1e-6))
    raise HepselError("The background model can imitate any amount of signal. Use a simpler one.")


def _log_normal(factor: float, counts: float) -> tuple[np.ndarray, np.ndarray]:
    """Factors and weights of a quadrature that is finer than the Poisson spread of ``counts``."""
    width = np.log(factor)
    nodes = min(25 + 2 * int(12 * width * np.sqrt(counts + 3)), 2001) if width else 1
    pulls = np.linspace(-6, 6, nodes)
    weights = np.exp(-(pulls**2) / 2)
    return factor**pulls, weights / weights.sum()


def exact_limit(search: Counting, size: float) -> UpperLimit:
    """One bin: Poisson sums, averaged over the uncertainties (Cousins and Highland)."""
    seen, known = float(np.round(search.counts[0])), float(search.known[0])
    scales, scale_weights = _log_normal(search.factors[1], known)

    def at_most(counts: float, signal: np.ndarray) -> np.ndarray:
        return pdtr(counts, signal[:, None] + known * scales) @ scale_weights

    @cache
    def limit(counts: float) -> float:
        gains, weights = _log_normal(search.factors[0], counts)
        without = at_most(counts, np.zeros(1))[0]
        if without < 1e-200:
            raise HepselError(f"{counts:g} counts cannot come from a background of {known:g}.")

        def log_cls(events: float) -> float:
            return np.log(weights @ at_most(counts, events * gains) / without + 1e-300)

        return _crossing(log_cls, size, max(counts - known, 0) + 2 * np.sqrt(counts + 1))

    # Without a model, the best guess at the rate in a repeat of the run is the rate seen.
    unexplained = np.array([seen if search.background is None else 0.0])

    def quantile(probability: float) -> float:
        low, high = -1, int(2 * (known * scales.max() + unexplained[0])) + 20
        while high - low > 1:
            middle = (low + high) // 2
            below = at_most(middle, unexplained)[0] < probability
            low, high = (middle, high) if below else (low, middle)
        return high

    return UpperLimit(limit(seen), tuple(limit(quantile(p)) for p in ndtr(BAND_SIGMAS)), "exact")


def asymptotic_limit(search: Counting, size: float) -> UpperLimit:
    """The formulas of Cowan, Cranmer, Gross and Vitells for q̃, as pyhf applies them."""
    null, _ = search.fit(search.data, events=0)
    data = np.array([search.data, search.expected(null)])
    best, deviance = search.fit(data)

    @cache
    def statistics(events: float) -> np.ndarray:
        return q_tilde(events, best[:, 0], search.fit(data, events, best)[1] - deviance)

    def observed(events: float) -> float:
        seen, asimov = statistics(events)
        reach = np.sqrt(max(asimov, 1e-12))
        shift = np.sqrt(seen) - reach if seen <= asimov else (seen - asimov) / (2 * reach)
        return log_ndtr(-shift - reach) - log_ndtr(-shift)

    def expected(sigmas: float, events: float) -> float:
        return log_ndtr(sigmas - np.sqrt(statistics(events)[1])) - log_ndtr(sigmas)

    guess = 2 * np.sqrt(search.counts[search.searched].sum() + 1)
    bands = tuple(_crossing(partial(expected, sigmas), size, guess) for sigmas in BAND_SIGMAS)
    return UpperLimit(_crossing(observed, size, guess), bands, "asymptotic")


def toy_limit(search: Counting, size: float, toys: int = TOYS) -> UpperLimit:
    """q̃ on seeded toy experiments, with the other parameters at their fit to the data.

    One set of toys is drawn from all the hypotheses together and reweighted to each. The
    low tail that decides a limit is then well filled, at any confidence level.
    """
    rough = asymptotic_limit(search, size)
    empty = -np.log(size)
    grid = np.union1d(
        np.geomspace(
            max(0.7 * rough.expected[0], 0.9 * empty), 1.4 * rough.expected[-1] + empty, 9
        ),
        max(rough.observed, empty) * np.array([0.9, 1.02, 1.15, 1.4]),
    )
    for _ in range(8):
        log_cls = _toy_log_cls(search, grid, toys)
        if (log_cls[-1] < np.log(size)).all():
            break
        grid = np.r_[grid, 1.4 * grid[-1], 2 * grid[-1]]
    else:
        raise HepselError("The toys exclude no amount of signal. Use a simpler background model.")
    grid, log_cls = np.r_[0, grid], np.vstack([np.zeros(6), log_cls])
    limits = []
    for curve in log_cls.T:
        around = np.flatnonzero(curve >= np.log(size))[-1] + np.array([1, 0])
        # No search can do better than one that saw nothing, whatever the toys' noise says.
        limits.append(float(max(np.interp(np.log(size), curve[around], grid[around]), empty)))
    return UpperLimit(limits[0], tuple(sorted(limits[1:])), "toys")


def _toy_log_cls(search: Counting, grid: np.ndarray, toys: int) -> np.ndarray:
    """(grid, 6): ln CLs of the data, then of the five background-only quantiles."""
    null = search.fit(search.data, events=0)[0]
    hypotheses = [search.fit(search.data, events)[0] for events in grid]
    # Data that lie below the background need toys that do so too.
    means = search.expected(np.array([null] * 4 + hypotheses))
    means[0, :-2] = (means[0, :-2] + 3 * search.counts) / 4
    drawn = np.repeat(means, toys // len(means), axis=0)
    rng = np.random.default_rng(0)
    data = np.hstack([rng.poisson(drawn[:, :-2]), rng.normal(drawn[:, -2:])])

    def log_density(mean: np.ndarray) -> np.ndarray:
        pulls = ((data[:, -2:] - mean[-2:]) ** 2).sum(1)
        return data[:, :-2] @ np.log(mean[:-2]) - mean[:-2].sum() - pulls / 2

    densities = np.array([log_density(mean) for mean in means])
    weights = np.exp(densities - logsumexp(densities, axis=0))
    weights /= weights.sum(1, keepdims=True)

    rows = np.vstack([search.data, data])
    best, deviance = search.fit(rows)
    constrained, curves = best, []
    for events, with_signal in zip(grid, weights[4:], strict=True):
        constrained, raised = search.fit(rows, events, constrained)
        q = q_tilde(events, best[:, 0], raised - deviance)
        bands = np.quantile(q[1:], ndtr(-BAND_SIGMAS), weights=weights[1], method="inverted_cdf")
        beyond = q[1:] >= np.r_[q[0], bands][:, None] - 1e-4  # equal counts tie
        curves.append(np.log((beyond @ with_signal + 1e-300) / (beyond @ weights[1] + 1e-300)))
    return np.array(curves)


@dataclass(frozen=True)
class Agreement:
    """How the data compare with the background model, by the asymptotic formulas."""

    excess_sigma: float
    """Local significance of the best-fit signal."""
    p_value: float | None
    """Goodness of the fit with signal; None where it has no freedom left."""


def agreement(search: Counting) -> Agreement:
    _, without = search.fit(search.data, events=0)
    best, deviance = search.fit(search.data)
    freedom = len(search.counts) - np.count_nonzero(best[:-2])
    return Agreement(
        float(np.sqrt(max(without - deviance, 0))),
        float(chdtrc(freedom, max(deviance, 0))) if freedom > 0 else None,
    )
