"""Write any input as a plain ROOT tree."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..console import progress
from ..errors import HepselError
from ..files import write_atomically
from ..status import Status
from .locations import Location, expand_inputs
from .opening import open_source
from .roles import shape_of
from .rows import as_rows, flatten_rows
from .source import InputOptions, Source
from .stored import StoredSource
from .writing import TreeWriter, is_writable

TREE = "events"


@dataclass(frozen=True)
class Conversion:
    """What ``convert`` wrote. ``events + other_channel_events`` is all of the input."""

    path: Path
    events: int
    other_channel_events: int
    branches: list[str]
    left_out: list[str]
    """Branches that a plain tree cannot hold, such as C++ classes."""


def convert(
    files: Location | Iterable[Location],
    output: str | Path,
    options: InputOptions | None = None,
    compression: str = "zstd",
    overwrite: bool = False,
) -> Conversion:
    """Write the inputs, in order, as the TTree ``events`` with the waveforms in ``waveform``.

    All channels are kept and stay apart, unless the options choose one.
    """
    options, output, inputs = options or InputOptions(), Path(output), expand_inputs(files)
    if output.exists():
        paths = [Path(item) for item in inputs if isinstance(item, str)]
        if any(path.exists() and path.samefile(output) for path in paths):
            raise HepselError(f"{output} is an input. Choose another name with -o.")
        if not overwrite:
            raise HepselError(f"{output} exists. Choose another name, or add --overwrite.")
    layout: Mapping[str, str] = {}
    left_out: dict[str, None] = {}
    seen: dict[str, str] = {}
    total = 0
    with write_atomically(output) as temporary, TreeWriter(temporary, TREE, compression) as tree:
        for item in inputs:
            with open_source(item, options) as source:
                if source.fingerprint in seen:
                    raise HepselError(
                        f"{source.location} repeats {seen[source.fingerprint]}. Give it once."
                    )
                seen[source.fingerprint] = source.location
                names = _names(source, left_out)
                whole = _copied_whole(source, options)
                types = {name: source.columns[name] for name in names}
                types |= {"waveform": whole.stored[whole.branch]} if whole else {}
                # Only simple lists may change their length from one input to the next.
                types = {n: re.sub(r"^(\w+)\[\d+\]$", r"\1[]", text) for n, text in types.items()}
                if layout and types != layout:
                    raise HepselError(
                        f"{source.location} has other columns than the inputs before it. "
                        "Convert it on its own."
                    )
                layout, total = types, total + source.entries
                for chunk in _chunks(source, names, options):
                    tree.extend(chunk)
    return Conversion(output, tree.entries, total - tree.entries, list(layout), list(left_out))


def _names(source: Source, left_out: dict[str, None]) -> list[str]:
    """Each stored column once, under its usual name where it has one."""
    if not isinstance(source, StoredSource):
        return list(source.columns)
    computed = [name for name in ("waveform", "time_s") if name in source.columns]
    by_origin = {origin: name for name, origin in source.aliases.items() if name not in computed}
    if "waveform" in computed:
        by_origin.pop(source.branch, None)
    names = []
    for name in by_origin.values():
        type_text = source.columns[name]
        is_readable = shape_of(type_text) is not None or type_text in ("char*", "std::string")
        if is_readable and is_writable(source.read([name], 0, 1)[name]):
            names.append(name)
        else:
            left_out[name] = None
    return computed + names


def _copied_whole(source: Source, options: InputOptions) -> StoredSource | None:
    """The source, if its waveforms are copied as they are, beside their channel numbers."""
    if not isinstance(source, StoredSource) or "waveform" not in source.columns:
        return None
    shape = shape_of(source.stored[source.branch]) or ()
    is_plain = len(shape) == 1 or None not in shape
    return source if is_plain and not options.chooses_channel else None


def _chunks(source: Source, names: list[str], options: InputOptions) -> Iterator[dict[str, Any]]:
    whole = _copied_whole(source, options)
    for start, stop in progress(list(pairwise(source.boundaries())), Path(source.location).name):
        chunk = source.read(names[1:] if whole else names, start, stop)
        if whole:
            rows = whole.read_stored([whole.branch], start, stop)[whole.branch]
            chunk = {"waveform": rows} | chunk
        if options.chooses_channel and "status" in source.columns:
            kept = source.read(["status"], start, stop)["status"] != Status.OTHER_CHANNEL
            chunk = {name: column[kept] for name, column in chunk.items()}
        if "waveform" in chunk and not isinstance(chunk["waveform"], np.ndarray):
            chunk["waveform"] = as_rows(*flatten_rows(chunk["waveform"]))
        yield chunk
