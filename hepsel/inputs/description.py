"""Say what an input holds and how it would be read."""

import shlex
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import HepselError
from ..status import Status
from .locations import Location
from .opening import open_source
from .rows import flatten_rows
from .source import AmbiguousInput, InputOptions, Source
from .stored import StoredSource

_SHOWN_PULSES = 5
_LOOKED_AT_EVENTS = 256


@dataclass(frozen=True)
class Waveforms:
    """One way to take waveforms from an input, as its first events show it."""

    branch: str
    channel: str | None
    events: int
    dtype: str
    samples: int
    """The most common length."""
    shortest: int
    longest: int
    options: str
    """What selects these waveforms on the command line, if anything must."""
    pulses: dict[int, np.ndarray] = field(repr=False)
    """A few waveforms, by entry."""


@dataclass(frozen=True)
class Description:
    """One tree, or one input of a format without trees."""

    location: str
    format: str
    tree: str | None
    events: int
    columns: dict[str, str]
    timestamps: str | None
    """The stored column that gives ``time_s``."""
    waveforms: list[Waveforms]


def inspect(location: Location, options: InputOptions | None = None) -> list[Description]:
    """Describe an input. Where it is ambiguous, every choice is described."""
    options = options or InputOptions()
    try:
        return [_describe(location, options, {})]
    except AmbiguousInput as error:
        if error.option != "tree":
            raise
        return [_describe(location, options, {"tree": tree}) for tree in error.choices]


def _describe(location: Location, options: InputOptions, chosen: dict[str, Any]) -> Description:
    with open_source(location, options.model_copy(update=chosen)) as source:
        stored = source if isinstance(source, StoredSource) else None
        has_waveforms = "waveform" in source.columns
        readings = _readings(source, location, options, chosen) if has_waveforms else []
        clock = stored and stored.clock
        return Description(
            source.location,
            source.format,
            stored.tree if stored else None,
            source.entries,
            dict(stored.stored if stored else source.columns),
            clock.column if clock else "time_s" if "time_s" in source.columns else None,
            readings,
        )


def _readings(
    source: Source, location: Location, options: InputOptions, chosen: dict[str, Any]
) -> list[Waveforms]:
    """Opens the input again for each branch and channel that is still to be chosen."""
    choices: list[dict[str, Any]] = []
    events = source.entries
    if isinstance(source, StoredSource):
        if len(source.candidates) > 1 and source.options.branch is None:
            choices = [{"branch": name} for name in source.candidates]
        elif source.channels:
            counts = source.channels.counts()
            allowed = source.channels.allowed(counts)
            if len(allowed) == 1:
                events = counts[allowed[0]]
            elif len({channel.board for channel in counts}) == 1:
                choices = [{"channel": channel.number} for channel in allowed]
            else:
                choices = [{"board": board, "channel": number} for board, number in allowed]
    if not choices:
        return [_look_at(source, events, chosen)]
    readings = []
    for choice in choices:
        with open_source(location, options.model_copy(update=chosen | choice)) as narrowed:
            if "channel" in choice and isinstance(narrowed, StoredSource) and narrowed.channels:
                narrowed.channels.known_counts = counts
            readings += _readings(narrowed, location, options, chosen | choice)
    return readings


def _look_at(source: Source, events: int, chosen: dict[str, Any]) -> Waveforms:
    first, wanted = _first_events(source)
    values, lengths = flatten_rows(
        source.read(["waveform"], first, first + len(wanted))["waveform"]
    )
    ends = np.cumsum(lengths)
    shown = np.flatnonzero(wanted & (lengths > 0))[:_SHOWN_PULSES].tolist()
    pulses = {first + row: values[ends[row] - lengths[row] : ends[row]].copy() for row in shown}
    sizes, counts = np.unique(lengths[wanted], return_counts=True)
    return Waveforms(
        branch=source.branch if isinstance(source, StoredSource) else "waveform",
        channel=source.channel,
        events=events,
        dtype=values.dtype.name,
        samples=int(sizes[counts.argmax()]),
        shortest=int(sizes[0]),
        longest=int(sizes[-1]),
        options=" ".join(f"--{name} {shlex.quote(str(value))}" for name, value in chosen.items()),
        pulses=pulses,
    )


def _first_events(source: Source) -> tuple[int, np.ndarray]:
    """The first entry of the chosen channel, and which of those from there on belong to it."""
    for start, stop in pairwise(source.boundaries()):
        wanted = np.ones(stop - start, bool)
        if "status" in source.columns:
            wanted = source.read(["status"], start, stop)["status"] != Status.OTHER_CHANNEL
        if wanted.any():
            first = int(wanted.argmax())
            return start + first, wanted[first : first + _LOOKED_AT_EVENTS]
    raise HepselError(f"{source.location} has no events of that channel. Choose another.")


def as_text(description: Description) -> str:
    """The description for a terminal."""
    d = description
    lines = [("format", d.format), ("tree", d.tree), ("events", str(d.events))]
    for w in d.waveforms:
        spread = f" ({w.shortest} to {w.longest})" * (w.shortest != w.longest)
        parts = [f"`{w.branch}`", w.channel, f"{w.events} events of {w.samples} samples{spread}"]
        text = ", ".join(filter(None, [*parts, w.dtype]))
        lines.append(("waveforms", text + f"; choose with {w.options}" * bool(w.options)))
    if not d.waveforms:
        lines.append(("waveforms", "none"))
    unused = "none with a known unit; see --time-branch and --time-unit"
    lines.append(("timestamps", f"`{d.timestamps}`" if d.timestamps else unused))
    for index, (name, type_text) in enumerate(d.columns.items()):
        lines.append(("" if index else "columns", f"{name}: {type_text}"))
    shown = [d.location, *(f"  {label:<12}{value}" for label, value in lines if value)]
    # Names come from the file, and must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in shown)
