"""Reads single waveforms on demand, from wherever the inputs are now."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from hepsel import HepselError, Result
from hepsel.inputs import Source

_OPEN_FILES = 64
_TRIED_AT_START = 20


class Waveforms:
    """A file counts as an input only if its fingerprint is the analysed one."""

    def __init__(self, result: Result, places: Sequence[Path]) -> None:
        for place in places:
            if not place.exists():
                raise HepselError(f"{place} does not exist. Give --inputs a file or a folder.")
        self._result, self._places = result, places
        self._opened = lru_cache(_OPEN_FILES)(self._open)
        self._lock = threading.Lock()

    def check(self) -> None:
        """Raise if none of the first inputs can be found, and warn of each that cannot."""
        errors = []
        tried = range(min(len(self._result.summary["inputs"]), _TRIED_AT_START))
        for index in tried:
            try:
                self._opened(index)
            except HepselError as error:
                errors.append(error)
        if len(errors) == len(tried):
            raise errors[0]
        for missing in errors:
            logging.getLogger("hepsel").warning("%s", missing)

    def read(self, index: int, entry: int) -> np.ndarray:
        """The samples of one entry of an input."""
        with self._lock:
            source = self._opened(index)
        if "waveform" not in source.columns:
            raise HepselError(f"{source.location} has no waveforms.")
        return np.array(source.read(["waveform"], entry, entry + 1)["waveform"][0])

    @cached_property
    def _offered(self) -> list[tuple[Path, int]]:
        """The files at the user's places, and their sizes."""
        paths = (path for place in self._places for path in (place, *place.rglob("*")))
        return [(path, path.stat().st_size) for path in paths if path.is_file()]

    def _candidates(self, location: str, size_bytes: int | None) -> Iterator[Path | str]:
        name, folder = Path(location).name, self._result.folder.absolute()
        yield from (path for path, _ in self._offered if path.name == name)
        yield location
        yield from (folder / name, folder.parent / name)
        yield from (path for path, size in self._offered if size == size_bytes)

    def _open(self, index: int) -> Source:
        item = self._result.summary["inputs"][index]
        if item["location"] == "array":
            raise HepselError(
                f"{self._result.folder} was made from an array in memory, so its waveforms are "
                "gone. Write them to a file, and analyse that."
            )
        for candidate in self._candidates(item["location"], item["size_bytes"]):
            with contextlib.suppress(HepselError):
                return self._result.open_input(index, candidate)
        elsewhere = ", and --inputs has no file with the analysed content" if self._places else ""
        raise HepselError(
            f"{item['location']} has moved or changed since it was analysed{elsewhere}. "
            "Give --inputs the file or the folder where it is now."
        )
