"""The inputs of a run, opened and checked before any event is read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from .config import Config
from .console import log, progress
from .errors import HepselError, concerning, unknown
from .inputs import InputOptions, Source, open_source


@dataclass(frozen=True)
class Input:
    """One readable input."""

    location: str
    fingerprint: str
    entries: int
    size_bytes: int | None
    modified_ns: int | None
    channel: str | None
    array: np.ndarray | None = field(default=None, repr=False, compare=False)

    def open(self, options: InputOptions) -> Source:
        return open_source(self.location if self.array is None else self.array, options)

    @property
    def stem(self) -> str:
        path = urlsplit(self.location).path if "://" in self.location else self.location
        return "array" if self.array is not None else PurePosixPath(path).stem


@dataclass(frozen=True)
class Skipped:
    """An input that was left out, and why."""

    location: str
    reason: str


def printable(location: str) -> str:
    """A file's name with `?` for bytes that are not UTF-8, which no JSON or TOML can hold."""
    return location.encode(errors="replace").decode()


def describe_input(item: Any, config: Config, needed: Mapping[str, str]) -> Input:
    """Open one input and check that it has the ``needed`` columns, keyed to who needs them."""
    array = item if isinstance(item, np.ndarray) else None
    if array is None and item != (shown := printable(item)):
        raise HepselError(f"The name {shown} is not UTF-8, so it cannot be recorded. Rename it.")
    status = Path(item).stat() if array is None and Path(item).is_file() else None
    with open_source(item, config.input) as source, concerning(source.location):
        if source.entries == 0:
            raise HepselError("It has no events. Leave it out, or add --skip-bad.")
        for column, user in needed.items():
            if column not in source.columns:
                if column == "waveform":
                    source.read([column], 0, 1)  # The reader can tell what it found instead.
                missing = unknown("branch", column, list(source.columns)[:40])
                raise HepselError(f"{missing} It is needed by {user}, and no stage gives it.")
        return Input(
            source.location,
            source.fingerprint,
            source.entries,
            status.st_size if status else None,
            status.st_mtime_ns if status else None,
            source.channel,
            array,
        )


def skip(location: str, error: HepselError, config: Config) -> Skipped:
    """Note a bad input if the user allows it, and stop the run if not."""
    if not config.skip_bad:
        raise error
    log.warning("Skipping: %s", error)
    return Skipped(location, str(error))


def catalogue(
    items: Sequence[Any], config: Config, needed: Mapping[str, str]
) -> tuple[list[Input], list[Skipped]]:
    """The good and the bad inputs. One given twice, under any name, is refused."""
    inputs: dict[str, Input] = {}
    skipped = []
    for item in progress(items, "Opening files"):
        try:
            found = describe_input(item, config, needed)
        except HepselError as error:
            skipped.append(skip(printable(str(item)), error, config))
            continue
        if found.fingerprint in inputs:
            raise counted_twice(inputs[found.fingerprint].location, found.location)
        inputs[found.fingerprint] = found
    require_some(inputs, skipped)
    refuse_mixed_channels(inputs.values())
    return list(inputs.values()), skipped


def require_some(usable: Any, skipped: Sequence[Skipped]) -> None:
    if not usable:
        raise HepselError(f"No input could be used. The first problem: {skipped[0].reason}")


def refuse_mixed_channels(inputs: Iterable[Any]) -> None:
    """DAQs write a file for each channel, and a glob easily takes them all."""
    examples = {item.channel: item.location for item in inputs if item.channel}
    if len(examples) > 1:
        (first, here), (second, there), *_ = examples.items()
        raise HepselError(
            f"{here} holds {first} and {there} holds {second}, which would be mixed into one "
            "spectrum. Give the files of one channel at a time."
        )


@contextmanager
def unless_skipped(config: Config, failures: list[HepselError]) -> Iterator[None]:
    """Training passes over a file that may be skipped. The event loop then lists it."""
    try:
        yield
    except HepselError as error:
        if not config.skip_bad:
            raise
        failures.append(error)


def counted_twice(first: str, second: str) -> HepselError:
    cause = "is given twice" if first == second else f"holds the same events as {first}"
    return HepselError(f"{second} {cause}, so they would count twice. Give only one of the two.")


def output_names(stems: Mapping[str, str], taken: Iterable[str] = ()) -> dict[str, str]:
    """File names by fingerprint: the stem, with the fingerprint added where stems are shared."""
    uses = Counter(name.casefold() for name in [*(f"{s}.root" for s in stems.values()), *taken])
    return {
        fingerprint: f"{stem}.root"
        if uses[f"{stem}.root".casefold()] == 1
        else f"{stem}_{fingerprint[:10]}.root"
        for fingerprint, stem in stems.items()
    }
