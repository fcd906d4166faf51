"""Writing results so that an interruption leaves nothing half-written and damages nothing."""

import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core

from .errors import HepselError, WriteError

SUMMARY_FORMAT = 1
RECEIPTS = ".receipts"
_IDENTITY = ".identity"
_STAGING = ".staging"
# All that a result consists of, in the order of publication. Labels belong to the user, and stay.
RESULT_PARTS = (
    "analysis.toml",
    "model",
    "events",
    "skim",
    RECEIPTS,
    "spectra.root",
    "figures",
    "limits",
    "comparison",
    "report.html",
    _IDENTITY,
    "summary.json",
)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path | str) -> Iterator[Path]:
    """Gives a hidden path to write a file or folder at, which becomes ``path`` on success."""
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise WriteError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some space or choose another place, and run the command again."
        ) from error
    finally:
        if os.path.lexists(temporary):
            remove(temporary)


def to_json(record: Any) -> str:
    """Strict JSON, which every language can read. Numbers that are not finite become null."""
    return pydantic_core.to_json(record, indent=1, inf_nan_mode="null", fallback=listed).decode()


def listed(value: Any) -> Any:
    """A NumPy array or number in JSON's types."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.tolist()


def plain(value: Any) -> Any:
    """``value`` as it is after a round trip through ``to_json``."""
    return pydantic_core.from_json(to_json(value))


def digest(record: Any) -> str:
    """A hash of a record's content."""
    return hashlib.sha256(json.dumps(plain(record), sort_keys=True).encode()).hexdigest()


def summary_text(record: Mapping[str, Any]) -> bytes:
    """The content of a summary.json."""
    return (to_json({"format": SUMMARY_FORMAT, **record}) + "\n").encode()


def write_summary(folder: Path | str, record: Mapping[str, Any]) -> None:
    """Write summary.json, which marks a result as complete."""
    with write_atomically(Path(folder) / "summary.json") as temporary:
        temporary.write_bytes(summary_text(record))


def read_versioned(path: Path, newest: int, remedy: str) -> dict[str, Any]:
    """A JSON record of ours, unless it is damaged or from a newer release."""
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except OSError as error:
        raise HepselError(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except ValueError, KeyError, TypeError:
        raise HepselError(f"{path} is damaged or was not written by hepsel. {remedy}") from None
    if version > newest:
        raise HepselError(
            f"{path} has format {version}, from a newer hepsel; this one reads up to {newest}. "
            "Upgrade hepsel."
        )
    return record


def _holds(folder: Path, identity: Any) -> bool:
    marker = folder / _IDENTITY
    return marker.is_file() and marker.read_text() == digest(identity)


def _occupied(folder: Path) -> bool:
    """A run that failed before it finished a single file has left nothing worth protecting."""
    if (folder / _IDENTITY).exists():
        return (folder / "summary.json").exists() or any(folder.glob(f"{RECEIPTS}/*.npz"))
    return any((folder / part).exists() for part in RESULT_PARTS)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("w")
    except OSError as error:
        raise HepselError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder with -o."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HepselError(
                f"Another hepsel is writing to {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        yield


@contextmanager
def claim_folder(folder: Path | str, identity: Any, overwrite: bool = False) -> Iterator[Path]:
    """Gives the folder in which to write the result that ``identity`` describes.

    That is ``folder`` itself if it is free or holds the same analysis, which can then resume.
    With ``overwrite``, an earlier result stays whole until the new one is complete.
    """
    folder = Path(folder)
    with _locked(folder):
        replacing = _occupied(folder) and (overwrite or not _holds(folder, identity))
        if replacing and not overwrite:
            raise HepselError(
                f"{folder} holds a different result. Choose another folder, or add --overwrite."
            )
        working = folder / _STAGING if replacing else folder
        if not _holds(working, identity) or not _occupied(working):
            for part in RESULT_PARTS:
                remove(working / part)
            with write_atomically(working / _IDENTITY) as temporary:
                temporary.write_text(digest(identity))
        _sweep(working)
        yield working
        _sweep(working)
        if replacing:
            _publish(working, folder)


def _sweep(folder: Path) -> None:
    """Deletes what killed processes were writing."""
    for part in (".", "events", "skim", RECEIPTS):
        for leftover in (folder / part).glob(".*.partial"):
            remove(leftover)


def _publish(staged: Path, folder: Path) -> None:
    """Swaps two results by renaming alone, which is quick and needs no space."""
    replaced = staged / ".replaced"
    remove(replaced)
    replaced.mkdir()
    for part in reversed(RESULT_PARTS):
        if (folder / part).exists():
            (folder / part).rename(replaced / part)
    for part in RESULT_PARTS:
        if (staged / part).exists():
            (staged / part).rename(folder / part)
    remove(replaced)
    for other in list(staged.iterdir()):
        other.replace(folder / other.name)
    staged.rmdir()
