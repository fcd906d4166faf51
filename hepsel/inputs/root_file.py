"""Open a ROOT file, local or remote, and choose its tree."""

import queue
from collections.abc import Sequence
from typing import Any

import numpy as np
import uproot
from uproot.source.chunk import Chunk

from ..errors import HepselError, unknown
from .file import InputFile, blaming, brief, damaged
from .locations import is_url
from .roles import listing
from .root_ntuple import NtupleSource
from .root_source import RootSource
from .root_tree import TreeSource
from .source import AmbiguousInput, InputOptions

_READERS: dict[str, type[RootSource]] = {
    "TTree": TreeSource,
    "TNtuple": TreeSource,
    "TNtupleD": TreeSource,
    "ROOT::RNTuple": NtupleSource,
}


class _LocalBytes(uproot.source.chunk.Source):
    """Serves uproot from an InputFile: no threads to start, and no special characters in names."""

    def __init__(self, file_path: str, **options: Any) -> None:
        super().__init__()
        self.file = InputFile(file_path)
        self._file_path, self._num_bytes = file_path, self.file.size

    def chunk(self, start: int, stop: int) -> Chunk:
        # uproot asks for generous first pieces, which may reach past the end of a small file.
        data = self.file.read(int(start), max(int(start), min(int(stop), self.file.size)))
        return Chunk(self, start, start + len(data), uproot.source.futures.TrivialFuture(data))

    def chunks(self, ranges: list[tuple[int, int]], notifications: queue.Queue) -> list[Chunk]:
        chunks = [self.chunk(start, stop) for start, stop in ranges]
        for chunk in chunks:
            notifications.put(chunk)
        return chunks

    @property
    def closed(self) -> bool:
        return False

    def __exit__(self, *exception: object) -> None:
        self.file.close()


class _RemoteFile(InputFile):
    """The reverse: the bytes of a URL, through uproot's connection."""

    def __init__(self, location: str, source: Any) -> None:
        self.location, self.size, self._source = location, source.num_bytes, source
        try:
            source.chunk(1, 2)
        except OSError as error:
            if not isinstance(error.__cause__, ValueError):  # fsspec's word for an ignored range
                raise
            raise HepselError(
                f"The server of {location} sends only whole files. "
                "Download the file, or put simplecache:: before the URL."
            ) from error

    def fill(self, out: np.ndarray, ranges: Sequence[tuple[int, int]]) -> None:
        try:
            pieces = [chunk.raw_data for chunk in self._source.chunks(ranges, queue.Queue())]
            np.concatenate(pieces, out=out)
        except Exception as error:
            raise _unreachable(self.location, error) from error

    def close(self) -> None:
        self._source.close()


def _unreachable(location: str, error: Exception) -> HepselError:
    cause = "not found" if isinstance(error, FileNotFoundError) else brief(error)
    return HepselError(
        f"Cannot read {location} as a ROOT file: {cause}. Check the URL, or download the file."
    )


def open_root(location: str, options: InputOptions) -> RootSource:
    """The chosen tree or RNTuple, or the only one that makes sense."""
    directory, file = _open(location)
    try:
        with blaming(location):
            return _choose(file, directory, options)
    except BaseException:
        file.close()
        raise


def _open(location: str) -> tuple[Any, InputFile]:
    uncached: dict[str, Any] = {"object_cache": None, "array_cache": None}
    if is_url(location):
        try:
            top = uproot.ReadOnlyFile(location, **uncached)
            file: InputFile = _RemoteFile(location, top.source)
        except HepselError:
            raise
        except Exception as error:
            raise _unreachable(location, error) from error
    else:
        with blaming(location):
            top = uproot.ReadOnlyFile(location, handler=_LocalBytes, **uncached)
        file = top.source.file
    if file.size < top.fEND:
        raise damaged(location, f"it has {file.size:,} of its {top.fEND:,} bytes")
    with blaming(location):
        return top.root_directory, file


def _choose(file: InputFile, directory: Any, options: InputOptions) -> RootSource:
    location = file.location
    classes = directory.classnames(cycle=False)
    trees = {name: _READERS[kind] for name, kind in classes.items() if kind in _READERS}
    if not classes:
        raise damaged(location, "it lists no objects, as happens when a file is not closed")
    if not trees:
        objects = listing([f"{name} ({kind})" for name, kind in classes.items()], most=8)
        raise HepselError(
            f"{location} has no tree of events, only {objects}. "
            "Give the file with the events; a spectrum goes to `hepsel fit`."
        )
    names = list(trees)
    if options.tree is not None:
        names = [options.tree.strip("/")]
        if names[0].partition(";")[0] not in trees or names[0] not in directory:
            raise HepselError(f"{location}: {unknown('tree', options.tree, trees)}")
    contents = {name: trees[name.partition(";")[0]].describe(directory[name]) for name in names}
    if options.branch is not None:
        names = [name for name in names if options.branch in contents[name].stored] or names
    else:
        names = [name for name in names if contents[name].has_waveforms] or names
    if len(names) > 1:
        choices = [f"{name} ({contents[name].tree.num_entries:,} events)" for name in names]
        message = f"{location} has {len(names)} trees: {listing(choices)}. Choose one with --tree."
        raise AmbiguousInput(message, "tree", names)
    return trees[names[0].partition(";")[0]](file, names[0], contents[names[0]], options)
