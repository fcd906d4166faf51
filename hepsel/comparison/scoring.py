"""Efficiency, leakage, ROC curves and thresholds on events of known class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..efficiency import MIN_EFFICIENCY, measure_efficiency, share
from ..step import NO_SCORE
from .records import Measured, Performance, Threshold

_ROC_EFFICIENCIES = np.r_[0.02:0.5:0.04, 0.5:0.98:0.01, 0.98:1.001:0.005]
_RESAMPLINGS = 25
_MOST_RESAMPLED = 50_000


@dataclass(frozen=True)
class Scored:
    """The events of one class."""

    score: np.ndarray
    weight: np.ndarray | None = None
    source: np.ndarray | None = None

    def share(self, passed: np.ndarray, rows: Any = slice(None)) -> Measured:
        """The share of ``rows`` that passed."""
        passed = passed[rows]
        if self.weight is None:
            value, error = share(passed, None if self.source is None else self.source[rows])
            return Measured(value=value, error=error)
        weight = self.weight[rows].astype(float)
        if weight.sum() <= 0:
            return Measured()
        weight /= weight.sum()
        value = weight @ passed
        # The binomial error of as many unweighted events as these are worth never falls to zero.
        floor = 0.5 / (1 / (weight @ weight) + 1) ** 2
        return Measured(value=value, error=max(weight**2 @ (passed - value) ** 2, floor) ** 0.5)

    @cached_property
    def fractions(self) -> np.ndarray:
        weight = np.ones(len(self.score)) if self.weight is None else self.weight.astype(float)
        return weight / weight.sum()

    @cached_property
    def _cumulative(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.score)
        return self.score[order], np.r_[0, np.cumsum(self.fractions[order])]

    @property
    def measurable(self) -> bool:
        return bool(len(self.score) and (self.weight is None or self.weight.sum() > 0))

    def below(self, cuts: Any, side: Any = "left") -> np.ndarray:
        """The share with a lower score, or with ``side="right"`` with no higher one."""
        scores, shares = self._cumulative
        return shares[np.searchsorted(scores, cuts, side)]

    def cut_keeping(self, efficiency: Any) -> np.ndarray:
        """The highest cut that keeps at least that share."""
        scores, shares = self._cumulative
        # Negative weights make the cumulative share fall in places.
        rising = np.minimum.accumulate(shares[-2::-1])[::-1]
        lost = 1 - np.minimum(efficiency, 1) + 1e-9
        return scores[np.searchsorted(rising, lost, "right") - 1]


def leakage_at(good: Scored, anomalous: Scored, efficiency: float = MIN_EFFICIENCY) -> Measured:
    """The error includes that of the cut, which is placed with a finite number of good events."""
    cut = good.cut_keeping(efficiency)
    if cut <= NO_SCORE:
        return Measured()
    leaked, spread = anomalous.share(anomalous.score >= cut), good.share(good.score >= cut).error
    cuts = good.cut_keeping(efficiency + np.array([-spread, spread]))
    tight, loose = anomalous.below(np.maximum(cuts, np.nextafter(NO_SCORE, np.float32(0))))
    return Measured(value=leaked.value, error=np.hypot(leaked.error, (tight - loose) / 2))


def area_under_roc(good: Scored, anomalous: Scored) -> Measured:
    """The chance that a good event outscores an anomalous one, with DeLong's error."""
    beaten = sum(anomalous.below(good.score, side) for side in ("left", "right")) / 2
    beating = 1 - sum(good.below(anomalous.score, side) for side in ("left", "right")) / 2
    area = good.fractions @ beaten
    pulls = np.r_[good.fractions * (beaten - area), anomalous.fractions * (beating - area)]
    if good.source is not None:
        pulls = np.bincount(
            np.unique(np.r_[good.source, anomalous.source], return_inverse=True)[1], pulls
        )
    # Classes that happen not to overlap would else be separate beyond doubt.
    floor = 0.5 / (min(len(good.score), len(anomalous.score)) + 1)
    return Measured(value=area, error=max(np.sqrt(pulls @ pulls), floor))


def performance(events: Mapping[str, Any], strategy: str, kinds: Sequence[str]) -> Performance:
    """One strategy's figures on the events of one band."""
    kind, passed = events["kind"], events[f"pass_{strategy}"]
    columns = [events.get(name) for name in (f"score_{strategy}", "weight", "source")]
    good, anomalous = (
        Scored(*(None if column is None else column[rows] for column in columns))  # type: ignore[arg-type]
        for rows in (kind == 0, kind != 0)
    )
    leaked, anomaly = passed[kind != 0], kind[kind != 0]
    both = good.measurable and anomalous.measurable
    cuts = np.unique(good.cut_keeping(_ROC_EFFICIENCIES))[::-1] if both else np.zeros(0)
    cuts = cuts[cuts > NO_SCORE]
    kept, passing = (1 - c.below(cuts) if both else cuts for c in (good, anomalous))
    return Performance(
        efficiency=good.share(passed[kind == 0]),
        leakage=anomalous.share(leaked),
        leakage_at_90=leakage_at(good, anomalous) if both else Measured(),
        auc=area_under_roc(good, anomalous) if both else Measured(),
        leakage_by_kind={
            name: anomalous.share(leaked, anomaly == index)
            for index, name in enumerate(kinds)
            if index
        },
        roc_efficiency=kept.round(6).tolist(),
        roc_leakage=passing.round(6).tolist(),
    )


def thresholds(
    events: Mapping[str, Any], strategies: Sequence[str], edges: np.ndarray, ceiling: float
) -> dict[str, Threshold]:
    """Each threshold, and its range in a bootstrap that keeps copies of one event together.

    There are none where the events are too few to measure one at any energy.
    """
    edges = edges[: max(np.searchsorted(edges, ceiling, "right"), 2)]
    near = np.flatnonzero(events["energy"] < 2 * ceiling)
    source = events["source"][near] if "source" in events else None

    # Even a faultless strategy shows no threshold below where both classes are plentiful.
    is_good = events["kind"][near] == 0
    lowest = measure_efficiency(events["energy"][near], is_good, is_good, edges, ceiling).threshold
    if lowest is None:
        return {}

    def find(rows: np.ndarray, sources: np.ndarray | None) -> list[float]:
        energy, good = events["energy"][rows], events["kind"][rows] == 0
        found = (
            measure_efficiency(energy, good, events[f"pass_{name}"][rows], edges, ceiling, sources)
            for name in strategies
        )
        return [np.inf if curve.threshold is None else curve.threshold for curve in found]

    rng, replicas = np.random.default_rng(0), []
    groups = np.arange(len(near)) if source is None else np.unique(source, return_inverse=True)[1]
    members, sizes = near[np.argsort(groups, kind="stable")], np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    for _ in range(_RESAMPLINGS):
        drawn = rng.choice(len(sizes), min(len(sizes), _MOST_RESAMPLED))
        group = np.repeat(np.arange(len(drawn)), sizes[drawn])
        within = np.arange(len(group)) - (np.cumsum(sizes[drawn]) - sizes[drawn])[group]
        rows = members[starts[drawn][group] + within]
        replicas.append(find(rows, None if source is None else group))
    values = find(near, source)
    low, high = np.quantile(replicas, [0.16, 0.84], axis=0, method="nearest")
    table = np.stack([values, np.minimum(low, values), np.maximum(high, values)], axis=1)
    found = {}
    for name, row in zip(strategies, table.tolist(), strict=True):
        value, least, most = (None if np.isinf(end) else end for end in row)
        found[name] = Threshold(value=value, low=least, high=most, at_most=value == lowest)
    return found
