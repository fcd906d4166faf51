"""Which stored columns hold the waveforms, the timestamps and the channel numbers."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..errors import HepselError, unknown
from ..units import parse_quantity
from .source import MAX_SAMPLES, MIN_SAMPLES, AmbiguousInput, InputOptions

SECONDS = {"ns": 1e-9, "ps": 1e-12, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_NUMBER = r"_?(id|no|nr|num|number|index|idx)?"
CHANNEL_NAMES = rf"(channel|chan|chn|ch){_NUMBER}"
BOARD_NAMES = rf"(board|module){_NUMBER}"
CHANNEL_LIST_NAMES = rf"{CHANNEL_NAMES}s?"
_TIME_NAMES = r"(event_?|trigger_?)?(time_?stamp|time_?tag|time)"
_AXIS_NAMES = rf"(t|times?|time_?axis|sample_?times?)(_({'|'.join(SECONDS)}))?"
_MEMBER_PREFIX = r"(.*[./])?(f|m_)?"  # As in event.channel or fChannel.
_NUMERIC_TYPE = re.compile(r"(bool|u?int\d+|float\d+)((?:\[\d*\])*)")


def type_name(dtype: object, shape: Sequence[int | None] = ()) -> str:
    """Such as ``float64``, ``uint16[1024]`` or, with a variable length, ``uint16[]``."""
    return f"{dtype}" + "".join(f"[{'' if size is None else size}]" for size in shape)


def shape_of(type_text: str) -> tuple[int | None, ...] | None:
    """The shape of one event in a column of that type, or None if it does not hold numbers."""
    match = _NUMERIC_TYPE.fullmatch(type_text)
    if match is None:
        return None
    return tuple(int(size) if size else None for size in re.findall(r"\[(\d*)\]", match[2]))


def named(stored: Mapping[str, str], pattern: str, dimensions: int = 0) -> list[str]:
    """The numeric columns with that many dimensions whose name matches, ignoring case."""
    matches = re.compile(f"{_MEMBER_PREFIX}({pattern})", re.IGNORECASE).fullmatch
    shapes = {name: shape_of(stored[name]) for name in stored if matches(name)}
    return [
        name for name, shape in shapes.items() if shape is not None and len(shape) == dimensions
    ]


def waveform_candidates(stored: Mapping[str, str], mean_lengths: Mapping[str, float]) -> list[str]:
    """The columns that could be waveforms. ``mean_lengths`` may tell short lists apart."""
    lists = {
        name: shape[-1] or mean_lengths.get(name, MAX_SAMPLES)
        for name, type_text in stored.items()
        if (shape := shape_of(type_text)) and len(shape) <= 2 and not type_text.startswith("bool")
    }
    if "waveform" in lists:
        return ["waveform"]
    long = [name for name, length in lists.items() if length >= MIN_SAMPLES]
    # The times of the samples, and the numbers of many channels, are as long as waveforms.
    others = named(stored, _AXIS_NAMES, 1) + named(stored, _AXIS_NAMES, 2)
    if any(stored[name].count("[") == 2 for name in long):
        others += named(stored, CHANNEL_LIST_NAMES, 1)
    return [name for name in long if name not in others] or long


def choose_waveform(
    location: str, stored: Mapping[str, str], candidates: Sequence[str], wanted: str | None
) -> str:
    """The one column of waveforms."""
    if wanted is None and len(candidates) > 1:
        raise AmbiguousInput(
            f"{location} has {len(candidates)} waveform branches: {listing(candidates)}. "
            "Choose one with --branch.",
            "branch",
            candidates,
        )
    if wanted is None and not candidates:
        contents = listing([f"{name} ({type_text})" for name, type_text in stored.items()])
        shapes = [shape_of(type_text) for type_text in stored.values()]
        remedy = "Give a run that was recorded with waveforms."
        if any(shapes):
            remedy = "If one of these short lists holds them, name it with --branch."
        elif None in shapes:
            remedy = "If a C++ class holds them, copy them into a plain array or vector branch."
        raise HepselError(f"{location} has no waveforms, only {contents}. {remedy}")
    name = candidates[0] if wanted is None else wanted
    if name not in stored:
        raise HepselError(f"{location}: {unknown('branch', name, candidates or stored)}")
    shape = shape_of(stored[name])
    if not shape or len(shape) > 2:
        raise HepselError(
            f"{location}: `{name}` holds {stored[name]}, not a list of samples. "
            f"Waveform branches for --branch: {listing(candidates) or 'none'}."
        )
    check_length(location, shape[-1] or 0)
    return name


def check_length(location: str, samples: int) -> None:
    """Refuse a record length before anything of that size is allocated."""
    if samples > MAX_SAMPLES:
        raise HepselError(
            f"{location} claims a record of {samples:,} samples, above the limit of "
            f"{MAX_SAMPLES:,}. If the file is not corrupt, record shorter waveforms."
        )


class Clock(NamedTuple):
    """The column of timestamps and the length of their unit."""

    column: str
    tick_s: float


def choose_clock(
    location: str, stored: Mapping[str, str], options: InputOptions, known: Clock | None
) -> Clock | None:
    """The timestamps, where the user, the format or the column's name gives their unit."""
    with_unit = named(stored, rf"({_TIME_NAMES}|t)_({'|'.join(SECONDS)})")
    name = options.time_branch
    if name is None:
        choices = [known.column] if known else ["time_s"] if "time_s" in with_unit else with_unit
        if options.time_unit:
            choices = choices or named(stored, _TIME_NAMES)
            if len(choices) != 1:
                raise HepselError(
                    f"{location}: --time-unit needs one branch of timestamps. Name it with "
                    f"--time-branch: {listing(choices or named(stored, '.*')) or 'there is none'}."
                )
        if len(choices) != 1:
            return None
        name = choices[0]
    if shape_of(stored.get(name, "")) != ():
        raise HepselError(f"{location}: {unknown('time branch', name, named(stored, '.*'))}")
    if options.time_unit:
        unit = options.time_unit.strip()
        return Clock(name, parse_quantity(re.sub(r"^(?=[^\d.])", "1", unit), SECONDS, "time unit"))
    if known and name == known.column:
        return known
    _, separator, suffix = name.rpartition("_")
    if not separator or suffix not in SECONDS:
        raise HepselError(
            f"{location} does not state the unit of `{name}`. "
            f"Give it with --time-unit: {', '.join(SECONDS)} or a clock tick such as 8ns."
        )
    return Clock(name, SECONDS[suffix])


def listing(names: Sequence[str], most: int = 32) -> str:
    """Names for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
