"""Which events to show, and in what order."""

import zlib
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from .events import Events
from .marks import Marks

Interval = tuple[float | None, float | None]
"""An end that is None is open."""

_ENERGY_BANDS = 12
_FEWEST_IN_BAND = 200
_NEAR_CUT_SHARE = 0.03
"""An event is half as uncertain when this share of its band lies between it and the cut."""


class Query(BaseModel):
    """The page's controls."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    view: Literal["explore", "queue", "random"] = "explore"
    strategy: str | None = None
    verdict: Literal["accepted", "rejected"] | None = None
    against: str | None = None
    """Keep the events on which this strategy disagrees with ``strategy``."""
    status: int | None = None
    label: Literal["unlabelled", "labelled", "normal", "anomalous", "unsure"] | None = None
    entry: int | None = None
    energy: Interval | None = None
    column: str | None = None
    """What is plotted against the energy."""
    values: Interval | None = None
    order: Literal["run", "energy", "-energy", "column", "-column"] = "run"


def filtered(events: Events, marks: Marks, query: Query) -> np.ndarray:
    """A mask of what the filters keep, wherever the user has dragged."""
    kept, passed = events.visible.copy(), events.verdicts(query.strategy)
    if query.verdict:
        kept &= passed == (query.verdict == "accepted")
    if query.against is not None:
        kept &= passed != events.verdicts(query.against)
    if query.status is not None:
        kept &= events.status == query.status
    if query.label:
        kept &= marks.having(query.label)
    if query.entry is not None:
        kept &= events.entries == query.entry
    return kept


def select(events: Events, marks: Marks, query: Query) -> np.ndarray:
    """The rows to show, in order."""
    if query.view == "random":
        return random_sample(events)
    kept = filtered(events, marks, query)
    column = events.energy if query.column is None else events.column(query.column)
    for values, interval in ((events.energy, query.energy), (column, query.values)):
        if interval:
            low, high = interval
            kept &= values >= (-np.inf if low is None else low)
            kept &= values <= (np.inf if high is None else high)
    if query.view == "queue":
        rows = queue(events, query.strategy, kept)
        return rows[marks.having("unlabelled")[rows]]
    rows = np.flatnonzero(kept)
    if query.order == "run":
        return rows
    keys = (events.energy if "energy" in query.order else column)[rows].astype(float)
    return rows[np.argsort(-keys if query.order.startswith("-") else keys)]


def random_sample(events: Events) -> np.ndarray:
    """Good events in an order that depends on their files alone, and on no filter or verdict.

    They are drawn among those that training never sees, so their labels can score any model.
    """
    turns = [
        np.random.default_rng(zlib.crc32(item["fingerprint"].encode())).random(item["entries"])
        for item in events.inputs
    ]
    rows = np.flatnonzero(events.good & events.held_apart)
    return rows[np.argsort(np.concatenate(turns)[rows])]


def queue(events: Events, strategy: str | None, among: np.ndarray) -> np.ndarray:
    """The events that training can learn from, the most uncertain and disputed first.

    Bands of energy take turns. Otherwise the smallest pulses, which nobody can judge by eye,
    would fill the queue.
    """
    rows = np.flatnonzero(events.good)
    bands = int(np.clip(len(rows) // _FEWEST_IN_BAND, 1, _ENERGY_BANDS))
    offered, turns = [], []
    for band in np.array_split(rows[np.argsort(events.energy[rows])], bands):
        doubt = _doubt(events, strategy, band)
        wanted = among[band] & ~events.held_apart[band]
        offered.append(band[wanted][np.argsort(-doubt[wanted])])
        turns.append(np.arange(wanted.sum()))
    # Within a turn the largest pulses come first: they teach the eye what a good one looks like.
    return np.concatenate(offered[::-1])[np.argsort(np.concatenate(turns[::-1]), kind="stable")]


def _doubt(events: Events, strategy: str | None, rows: np.ndarray) -> np.ndarray:
    """Up to 1 for being near the cut, plus up to 1 for an even split among the strategies.

    Nearness is counted in ranks, because each strategy's score has a scale of its own.
    """
    if strategy is None or not len(rows):
        return np.zeros(len(rows))
    passed = events.verdicts(strategy)[rows]
    scores = np.nan_to_num(events.column(f"score_{strategy}")[rows], nan=-np.inf)
    ranks = np.empty(len(rows))
    ranks[np.argsort(scores)] = np.arange(len(rows)) + 0.5
    from_cut = np.abs(ranks - np.count_nonzero(~passed)) / len(rows)
    accepting = np.mean([verdicts[rows] for verdicts in events.passed.values()], axis=0)
    return 1 / (1 + from_cut / _NEAR_CUT_SHARE) + 1 - np.abs(2 * accepting - 1)
