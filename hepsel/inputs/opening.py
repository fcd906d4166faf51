"""Open an input with the reader that recognises it."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from .. import registry
from ..errors import HepselError
from .arrays import ArraySource, NpySource
from .file import InputFile
from .locations import absolute, as_array, is_url
from .root_file import open_root
from .source import InputOptions, Source
from .text_rows import TextRowsSource

_HEAD_BYTES = 4096


def open_source(location: str | Path | np.ndarray, options: InputOptions | None = None) -> Source:
    """Open a file, the URL of a ROOT file, or an array of waveforms. Content decides the format."""
    options = options or InputOptions()
    if not isinstance(location, str | os.PathLike):
        return ArraySource(as_array(location), options)
    location = absolute(os.fspath(location))
    if is_url(location):
        return open_root(location, options)
    file = InputFile(location)
    head = file.read(0, min(file.size, _HEAD_BYTES)).tobytes()
    file.close()
    name = Path(location).name
    if not head:
        raise HepselError(f"{location} is empty. Copy it again, or leave it out.")
    if head.startswith(b"root") and b"\0" in head[:8]:
        return open_root(location, options)
    if name.lower().endswith(".root"):
        raise HepselError(
            f"{location} does not start like a ROOT file, so it is corrupt or has another format. "
            "Copy it again, or correct its suffix."
        )
    readers: list[Any] = [NpySource, *registry.collect("hepsel_readers"), TextRowsSource]
    for reader in readers:
        if reader.recognises(name, head):
            return reader(location, options)
    formats = "; ".join(["ROOT", *(reader.format for reader in readers)])
    raise registry.with_failures(
        HepselError(
            f"{location} is corrupt or has an unknown format. Unpack it if it is an archive, "
            f"and save text as UTF-8. Known formats: {formats}."
        )
    )
