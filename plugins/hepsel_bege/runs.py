"""Simulated runs as ROOT files, and the demonstration that analyses one."""

import math
import shutil
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import hepsel
from hepsel.inputs import write_tree

from .simulation import Simulation


def simulate(
    output: str | Path, *, compression: str = "lz4", overwrite: bool = False, **options: Any
) -> Simulation:
    """Write a run as the tree ``events``. ``options`` are the fields of ``Simulation``."""
    output = Path(output)
    try:
        run = Simulation(**options)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = ": ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
        raise hepsel.HepselError(f"{output} cannot be simulated: {cause}.") from None
    if output.is_dir():
        raise hepsel.HepselError(f"{output} is a folder. Name a file, such as run.root.")
    if output.exists() and not overwrite:
        raise hepsel.HepselError(f"{output} exists. Choose another name, or add --overwrite.")
    _require_room(output, 2 * run.events * run.samples)
    chunks = hepsel.progress(run.chunks(), "Simulating", math.ceil(run.events / run.chunk_events))
    with hepsel.write_atomically(output) as temporary:
        write_tree(temporary, "events", chunks, compression)
    return run


def _require_room(output: Path, needed_bytes: int) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        free_bytes = shutil.disk_usage(output.parent).free
    except OSError as error:
        raise hepsel.HepselError(
            f"Cannot write to {output.parent}: {error.strerror}. Choose another folder."
        ) from None
    if needed_bytes > free_bytes:
        raise hepsel.HepselError(
            f"{output} may take {needed_bytes / 1e9:,.1f} GB, and its disk has "
            f"{free_bytes / 1e9:,.1f} GB free. Simulate fewer events or shorter records."
        )


def demo(output: str | Path = "demo", events: int = 22_000, **options: Any) -> hepsel.Result:
    """Simulate a VIP-like run into ``output`` and analyse it there, as ``hepsel.analyse`` would."""
    path = Path(output) / f"simulated_{events}.root"
    if not path.exists():
        simulate(path, events=events)
    period = f"{Simulation().period_ns}ns"
    return hepsel.analyse([path], output, period=period, lines="radon", **options)
