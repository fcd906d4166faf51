"""Events whose class is known: from a truth branch, the user's labels, or injection."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..arrays import concatenate, take
from ..console import progress
from ..errors import HepselError, concerning, unknown
from ..labels import read_labels
from ..plan import input_columns
from ..result import Result
from ..sample import held_apart
from ..status import Status

MOST_PER_CLASS = 1_000_000
MOST_KINDS = 50
FEWEST_LABELS = 20
"""Of each class. With fewer, a share is uncertain by more than 10 points."""
SET_ASIDE = np.isin(
    np.arange(256),
    [
        *(Status.OTHER_CHANNEL, Status.BLINDED, Status.OUTSIDE_GOOD_TIME),
        *(Status.RATE_BURST, Status.VETOED, Status.PULSER),
    ],
)
"""By status: whether an event is no part of the comparison. Other statuses count as rejected."""


@dataclass(frozen=True)
class Known:
    """``columns`` has ``kind`` (an index into ``kinds``, 0 for good) and each strategy's score
    and verdict, and may have ``energy``, ``weight`` and ``source``."""

    reference: Literal["truth", "labels", "injection"]
    description: str
    columns: dict[str, np.ndarray]
    kinds: Sequence[str]
    warnings: list[str] = field(default_factory=list)


def _verdicts(result: Result) -> list[str]:
    return [f"{part}_{name}" for name in result.strategies for part in ("score", "pass")]


def from_injection(result: Result, warnings: Sequence[str] = ()) -> Known:
    events = result.model.injected
    if not events:
        raise HepselError(
            f"{result.folder} has no injected events and no labels that training did not see. "
            "Name the branch that holds each event's class with --truth."
        )
    columns = {name: events[name] for name in _verdicts(result) if name in events}
    columns |= {name: events[f"injected_{name}"] for name in ("energy", "kind", "source")}
    columns = take(columns, ~SET_ASIDE[events["status"]])
    description = (
        "Scored on injected events, made from events that no selection learned from. Bands are "
        "of the injected energy. Leakage depends on the injected mix of anomalies, which need "
        "not be the run's."
    )
    return Known("injection", description, columns, events["kinds"], [*warnings])


def _input_branches(result: Result, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Input branches of one number an event, in chunks over all inputs."""
    for index in range(len(result.summary["inputs"])):
        with result.open_input(index) as source, concerning(source.location):
            for name in set(names) - set(source.columns):
                raise unknown("branch", name, source.columns)
            entries = result.summary["inputs"][index]["entries"]
            # A first, short read finds an array branch before it fills the memory.
            for start, stop in itertools.pairwise([0, *range(1, entries, 1 << 18), entries]):
                chunk = source.read(names, start, stop)
                for name, values in chunk.items():
                    if not (isinstance(values, np.ndarray) and values.ndim == 1):
                        raise HepselError(f"`{name}` must hold one number an event. Name another.")
                yield {name: chunk[name] for name in names}


def _rows(result: Result, wanted: dict[str, str]) -> Iterator[dict[str, np.ndarray]]:
    """Chunks of the verdicts, each event's row, and the ``wanted`` columns under new names."""
    if result.config.weight:
        wanted = wanted | {"weight": result.config.weight}
    stored = [name for name in wanted.values() if name in result.event_columns]
    branches = sorted(set(wanted.values()) - set(stored))
    inputs, ahead, start = _input_branches(result, branches), list[dict[str, Any]](), 0
    own = ["status", *_verdicts(result)]
    for chunk in progress(result.iterate({*own, *stored}), "Reading events"):
        count = len(chunk["status"])
        if branches:
            while sum(len(part[branches[0]]) for part in ahead) < count:
                ahead.append(next(inputs))
            read = concatenate(ahead)
            chunk, ahead = chunk | take(read, slice(count)), [take(read, slice(count, None))]
        renamed = {new: chunk[old] for new, old in wanted.items()}
        columns = {name: chunk[name] for name in own} | renamed
        columns["row"] = start + np.arange(count)
        start += count
        kept = ~SET_ASIDE[chunk["status"]]
        if "weight" in columns:
            kept &= np.isfinite(columns["weight"])
        yield take(columns, kept)


def _offsets(result: Result) -> np.ndarray:
    return np.cumsum([0, *(item["entries"] for item in result.summary["inputs"])])


def _seen_rows(result: Result) -> np.ndarray:
    """Rows whose labels training could see."""
    labelled, inputs = result.model.labelled, result.summary["inputs"]
    entries = (np.array(labelled.get(item["fingerprint"], []), np.int64) for item in inputs)
    return np.concatenate([a + b for a, b in zip(entries, _offsets(result), strict=False)])


def _true_energy(result: Result) -> str | None:
    """``true_energy`` for a spectrum of ``energy``, and so on, if every input has that branch."""
    if not (spectrum := result.config.spectrum):
        return None
    name = f"true_{spectrum.column}"
    if name in result.event_columns:
        return name
    for index in range(len(result.summary["inputs"])):
        try:
            with result.open_input(index) as source:
                if name not in source.columns:
                    return None
        except HepselError:  # The classes may have been copied to the events files.
            return None
    return name


def _energy(result: Result, truth_energy: str | None) -> tuple[dict[str, str], str]:
    """The column that sorts events into bands, and a sentence that says so."""
    if truth_energy:
        return {"energy": truth_energy}, f" Bands are of `{truth_energy}`."
    spectrum = result.config.spectrum
    if spectrum and spectrum.column in result.event_columns:
        return {"energy": spectrum.column}, f" Bands are of the measured `{spectrum.column}`."
    return {}, ""


def _learned_from_branches(result: Result) -> list[str]:
    """Branches that only training reads. They can only be there to tell it the classes."""
    plan = result.model.plan
    steps = plan.closure(plan.steps_for(_verdicts(result)), training=True)
    taught = set(input_columns(steps, training=True)) - set(input_columns(steps))
    return sorted(taught - {result.config.weight})


def from_truth(result: Result, branch: str, good_value: int, truth_energy: str | None) -> Known:
    """Each class is thinned at random, on its own, to stay within ``MOST_PER_CLASS``."""
    energy, about_energy = _energy(result, truth_energy or _true_energy(result))
    offsets, seen, taught = _offsets(result), _seen_rows(result), _learned_from_branches(result)
    apart = bool(taught) and not result.config.model
    rng, rates, values = np.random.default_rng(result.config.seed), np.ones(2), {good_value}
    parts: list[dict[str, Any]] = []
    counts = np.zeros(2)
    for chunk in _rows(result, {"truth": branch} | energy):
        rows, truth = chunk.pop("row"), chunk["truth"]
        values.update(np.unique(truth)[: MOST_KINDS + 1].tolist())
        if len(values) > MOST_KINDS or not all(float(value).is_integer() for value in values):
            raise HepselError(
                f"The branch `{branch}` of the inputs of {result.folder} holds no classes: these "
                f"are at most {MOST_KINDS} whole numbers. Name another with --truth."
            )
        fair = ~np.isin(rows, seen)
        if apart:
            fair &= held_apart(rows - offsets[np.searchsorted(offsets, rows, "right") - 1])
        chunk |= {"class": (truth != good_value).astype(np.uint8), "lot": rng.random(len(rows))}
        counts += np.bincount(chunk["class"][fair], minlength=2)
        rates = np.minimum(1, MOST_PER_CLASS / np.maximum(counts, 1))
        parts.append(take(chunk, fair))
        if rates.min() < 1:
            every = concatenate(parts)
            parts = [take(every, every["lot"] < rates[every["class"]])]
    if not counts[0]:
        raise HepselError(
            f"No event of {result.folder} has `{branch}` = {good_value}, which marks the good "
            "ones. Give their value with --good."
        )
    columns, others = concatenate(parts), sorted(values - {good_value})
    columns["kind"] = columns["class"] * (1 + np.searchsorted(others, columns.pop("truth")))
    description = f"Scored on {len(columns['kind']):,} events"
    description += f", drawn at random from {counts.sum():,.0f}," if rates.min() < 1 else ""
    description += f" against the truth in `{branch}`, where {good_value} is good.{about_energy}"
    warnings = [] if counts[1] else [f"Every event has `{branch}` = {good_value}: none can leak."]
    if len(seen):
        description += f" The {len(seen):,} events whose labels training saw are left out."
    if apart:
        description += f" Training read `{taught[0]}`, so only events held apart from it count."
    elif taught:
        description += f" Training read `{taught[0]}`: its own files would give too good a score."
    kinds = ["good", *(f"{branch} = {int(value)}" for value in others)]
    return Known("truth", description, columns, kinds, warnings)


def from_labels(result: Result, path: Path, truth_energy: str | None) -> Known | None:
    """None if training saw every label."""
    inputs = result.summary["inputs"]
    found = read_labels(path, [(item["location"], item["fingerprint"]) for item in inputs])
    parts = []
    for labels, item, offset in zip(found, inputs, _offsets(result), strict=False):
        if len(labels.entries) and labels.entries[-1] >= item["entries"]:
            raise HepselError(
                f"{path} labels entry {labels.entries[-1]} of {item['location']}, which has "
                f"{item['entries']} entries, counted from 0. Check that the labels are its own."
            )
        parts.append(vars(labels) | {"entries": labels.entries + offset})
    marks = concatenate(parts)
    unseen = np.setdiff1d(marks["entries"], _seen_rows(result))
    seen = len(marks["entries"]) - len(unseen)
    energy, about_energy = _energy(result, truth_energy)
    columns = concatenate([take(c, np.isin(c["row"], unseen)) for c in _rows(result, energy)])
    if not len(columns["row"]):
        return None
    marks = take(marks, np.searchsorted(marks["entries"], columns["row"]))

    def scarcer_class(rows: Any) -> int:
        return int(np.bincount(marks["normal"][rows], minlength=2).min())

    random, warnings = marks["random"], []
    what = "labels that training did not see"
    if random.all() or scarcer_class(random) >= FEWEST_LABELS:
        columns, marks, what = take(columns, random), take(marks, random), f"random {what}"
    else:
        warnings.append(
            f"These figures are biased: {(~random).sum():,} of the {len(random):,} labelled events "
            "were not drawn at random. Label more of the random sample in `hepsel label`."
        )
    if (fewest := scarcer_class(slice(None))) < FEWEST_LABELS:
        warnings.append(
            f"There are too few labels to tell the strategies apart: one class has {fewest}. "
            "Label more events, or compare with --injection."
        )
    names = np.where(marks["kind"] == "", "no kind given", marks["kind"])
    kinds = np.unique(names[~marks["normal"]])
    columns["kind"] = np.where(marks["normal"], 0, 1 + np.searchsorted(kinds, names))
    description = f"Scored on {len(names):,} {what}.{about_energy}"
    if seen:
        description += f" The {seen:,} labels that training saw are left out."
    return Known("labels", description, columns, ["good", *kinds.tolist()], warnings)
