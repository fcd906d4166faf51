"""Turn what the user typed into a list of inputs."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

import numpy as np

from ..errors import HepselError

Location = str | Path | np.ndarray

LIST_SUFFIXES = (".list", ".lst", ".files")
MAX_LIST_BYTES = 64 << 20
_URL = re.compile(r"([a-z]+::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_NAME_OF_A_FILE = re.compile(r".*\.(root|bin|csv|dat|npy|txt)", re.IGNORECASE)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def absolute(location: str) -> str:
    """An absolute path, or a URL of something that is not a local file."""
    if location.lower().startswith("file:///"):
        return unquote(location[len("file://") :])
    if is_url(location):
        return location
    return str(Path(os.path.expanduser(location)).absolute())  # noqa: PTH111


def as_array(waveforms: Any) -> np.ndarray:
    """Also from a list of rows, a pandas table or an awkward array."""
    try:
        return np.asarray(waveforms)
    except ValueError:
        raise HepselError(
            "The waveforms in memory differ in length. Keep those of one length, or write them "
            "to a file with `hepsel.inputs.write_tree`."
        ) from None


def expand_inputs(items: Location | Iterable[Location]) -> list[str | np.ndarray]:
    """Absolute paths, URLs and arrays, in the order given, with globs and list files expanded.

    A list file names one input a line, relative to its own folder. Repeats are kept.
    """
    is_one = isinstance(items, str | os.PathLike) or (
        hasattr(items, "__array__") and as_array(items).dtype.kind not in "OU"
    )
    given: list[Any] = [items] if is_one else list(cast(Iterable[Location], items))
    if given and not is_one and all(map(_is_one_waveform, given)):
        given = [given]
    found: list[str | np.ndarray] = []
    for item in given:
        if isinstance(item, str | os.PathLike):
            for match in _matches(os.fspath(item), Path()):
                found.extend(_listed(Path(match)) if _is_list(match) else [match])
        else:
            found.append(as_array(item))
    if not found:
        raise HepselError("No input was given. Name at least one file.")
    return found


def _is_one_waveform(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return False
    array = as_array(item)
    return array.ndim <= 1 and not array.dtype.names


def _matches(item: str, folder: Path) -> list[str]:
    if is_url(item):
        return [absolute(item)]
    item = os.path.expanduser(item)  # noqa: PTH111 (Path raises on a name such as ~run.root)
    path = (folder / item).absolute()
    if path.is_dir():
        raise HepselError(f"{item} is a folder. Name its files, as in '{Path(item) / '*.root'}'.")
    # A missing file is reported on opening, where it can be skipped like any other bad file.
    if path.exists() or not re.search(r"[*?[]", item):
        return [str(path)]
    names = glob.glob(item, root_dir=folder, recursive=True)  # noqa: PTH207
    files = [str((folder / name).absolute()) for name in names if (folder / name).is_file()]
    if not files:
        raise HepselError(f"No file matches {item}. Check the folder and the pattern.")
    return sorted(files, key=_natural_order)


def _natural_order(name: str) -> list[str | int]:
    """run_2 comes before run_10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _entries(text: str) -> list[str]:
    lines = (line.strip().strip("\"'") for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _is_list(location: str) -> bool:
    path = Path(location)
    if path.suffix.lower() not in (*LIST_SUFFIXES, ".txt") or not path.is_file():
        return False
    if path.suffix.lower() in LIST_SUFFIXES:
        return True
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        entries = _entries(file.read(1 << 14))
    return bool(entries) and bool(is_url(entries[0]) or _NAME_OF_A_FILE.fullmatch(entries[0]))


def _listed(path: Path) -> list[str]:
    if path.stat().st_size > MAX_LIST_BYTES:
        raise HepselError(f"{path} is too large for a list of files: the limit is 64 MB.")
    entries = _entries(path.read_text(encoding="utf-8-sig", errors="surrogateescape"))
    if not entries or "\0" in "".join(entries):
        raise HepselError(f"{path} lists no files. Write one name a line and save it as UTF-8.")
    return [match for entry in entries for match in _matches(entry, path.parent)]
