"""Draws the bounded training sample from across a run."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import concatenate, take
from .catalogue import Input, unless_skipped
from .config import Config
from .console import progress
from .errors import HepselError, concerning
from .quality import Gate
from .sample import Sample, held_apart

_BLOCKS = 100
_MAX_SAMPLE_BYTES = 500_000_000
_TRIAL_EVENTS = 256
_MAX_READ_EVENTS = 4096


def _affordable_events(first: Input, config: Config, names: Sequence[str]) -> int:
    """How many entries to read for the sample, given their size and how many have a status."""
    with first.open(config.input) as source:
        trial = Gate(source, config.quality).read(names, 0, min(_TRIAL_EVENTS, first.entries))
    event_bytes = sum(column.nbytes for column in trial.values()) / len(trial["status"])
    good_share = max(float(np.mean(trial["status"] == 0)), 0.05)
    return int(min(config.sample_events, _MAX_SAMPLE_BYTES / event_bytes) / good_share)


def _chosen_rows(total: int, wanted: int) -> np.ndarray:
    """Evenly spaced blocks, since compressed files read far faster in runs of entries."""
    if total <= wanted:
        return np.arange(total)
    size = max(wanted // _BLOCKS, 1)
    starts = np.linspace(0, total - size, wanted // size).astype(np.int64)
    return np.unique(starts[:, None] + np.arange(size))


def _ranges(entries: np.ndarray) -> list[np.ndarray]:
    """Sorted entries in groups that one bounded read covers."""
    return np.split(entries, np.flatnonzero(np.diff(entries // _MAX_READ_EVENTS)) + 1)


def read_rows(read: Any, entries: np.ndarray) -> list[dict[str, Any]]:
    """Chunks that hold the given sorted entries, from a function ``read(start, stop)``."""
    return [
        take(read(int(group[0]), int(group[-1]) + 1), group - group[0])
        for group in _ranges(entries)
        if len(group)
    ]


def draw_sample(
    inputs: Sequence[Input], config: Config, names: Sequence[str]
) -> tuple[Sample, dict[str, list[int]], bool]:
    """The sample, the labelled entries that training may see, and whether it is the whole run."""
    inputs = sorted(inputs, key=lambda item: (item.stem, item.fingerprint))
    offsets = np.cumsum([0, *(item.entries for item in inputs)])
    failures: list[HepselError] = []
    wanted = 0
    for item in inputs:
        with unless_skipped(config, failures):
            wanted = _affordable_events(item, config, names)
            break
    chosen = _chosen_rows(offsets[-1], wanted)
    chunks, seen = [], {}
    spans = itertools.pairwise(np.searchsorted(chosen, offsets))
    plan = list(zip(inputs, offsets, spans, _labels(inputs, config), strict=False))
    for item, offset, (first, last), (labelled, normal) in progress(plan, "Drawing a sample"):
        entries = np.union1d(chosen[first:last] - offset, labelled)
        if len(entries) == 0:
            continue
        labels = np.full(len(entries), -1, np.int8)
        labels[np.searchsorted(entries, labelled)] = normal
        if len(labelled):
            seen[item.fingerprint] = labelled[~held_apart(labelled)].tolist()
        with (
            unless_skipped(config, failures),
            item.open(config.input) as source,
            concerning(item.location),
        ):
            gate = Gate(source, config.quality)
            groups = _ranges(entries)
            parts = np.split(labels, np.cumsum([len(group) for group in groups])[:-1])
            for group, part in zip(groups, parts, strict=True):
                (chunk,) = read_rows(lambda a, b, gate=gate: gate.read(names, a, b), group)
                chunk |= {"__entry": group, "__label": part}
                chunks.append(take(chunk, chunk["status"] == 0))
    if not chunks:
        raise failures[0]
    common = set.intersection(*map(set, chunks))
    columns = concatenate([{name: chunk[name] for name in sorted(common)} for chunk in chunks])
    entries, labels = columns.pop("__entry"), columns.pop("__label")
    return Sample(columns, entries, labels, config.seed), seen, len(chosen) == offsets[-1]


def _labels(inputs: Sequence[Input], config: Config) -> list[tuple[np.ndarray, np.ndarray]]:
    if config.labels is None:
        return [(np.zeros(0, np.int64), np.zeros(0, bool))] * len(inputs)
    from .labels import read_labels

    found = read_labels(config.labels, [(item.location, item.fingerprint) for item in inputs])
    for item, labels in zip(inputs, found, strict=True):
        if len(labels.entries) and labels.entries.max() >= item.entries:
            raise HepselError(
                f"{config.labels} labels entry {labels.entries.max()} of {item.location}, which "
                f"has {item.entries} entries, counted from 0. Check that the labels are its own."
            )
    return [(np.asarray(labels.entries, np.int64), labels.normal) for labels in found]
