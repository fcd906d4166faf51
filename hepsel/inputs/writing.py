"""Stream columns into a ROOT TTree."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import awkward as ak
import numpy as np
import uproot

from ..errors import HepselError, unknown
from .rows import as_jagged
from .source import CHUNK_BYTES, InputOptions

_COMPRESSIONS = {"none": None, "lz4": uproot.LZ4(1), "zlib": uproot.ZLIB(1), "zstd": uproot.ZSTD(1)}
_MOST_PENDING_CHUNKS = 256


class TreeWriter:
    """Writes a new file with one TTree, whose branches are the columns of the first chunk.

    Small chunks are joined, as each basket costs time. A column of equally long lists is a
    fixed-size array for as long as all chunks agree. The file is not written atomically.
    """

    def __init__(self, path: str | Path, name: str, compression: str = "lz4") -> None:
        if compression not in _COMPRESSIONS:
            raise unknown("compression", compression, _COMPRESSIONS)
        self.entries = 0
        self._path, self._name, self._compression = Path(path), name, _COMPRESSIONS[compression]
        self._types: dict[str, Any] = {}
        self._pending: list[Mapping[str, Any]] = []
        self._pending_bytes = 0
        self._create()

    def extend(self, columns: Mapping[str, Any]) -> None:
        """Append rows. The arrays must not be changed afterwards."""
        lengths = {len(column) for column in columns.values()}
        if len(lengths) != 1 or (self.entries and columns.keys() != self._types.keys()):
            raise ValueError("each chunk needs the same columns, all of one length")
        (count,) = lengths
        if not self.entries:
            self._types = {name: _type(name, column) for name, column in columns.items()}
        if not count:
            return
        ragged = [name for name in columns if not _fits(columns[name], self._types[name])]
        if ragged:
            self._make_jagged(ragged)
        self.entries += count
        self._pending.append(dict(columns))
        self._pending_bytes += sum(column.nbytes for column in columns.values())
        if 2 * self._pending_bytes >= CHUNK_BYTES or len(self._pending) >= _MOST_PENDING_CHUNKS:
            self._flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        with self._stream:
            if failure is None:
                self._flush()
                self._file.close()

    def _create(self) -> None:
        # An open stream, because uproot gives colons in a name a meaning.
        self._stream = self._path.open("w+b")
        self._file = uproot.recreate(self._stream, compression=self._compression)
        self._tree: Any = None

    def _flush(self) -> None:
        if self._tree is None and self._types:
            self._tree = self._file.mktree(self._name, self._types, counter_name=self._counter)
        if self._pending:
            self._tree.extend({name: self._joined(name) for name in self._types})
        self._pending, self._pending_bytes = [], 0

    def _counter(self, name: str) -> str:
        counter = f"n{name}"
        while counter in self._types:
            counter += "_"
        return counter

    def _joined(self, name: str) -> Any:
        parts = [chunk[name] for chunk in self._pending]
        if isinstance(self._types[name], np.dtype):
            arrays = [np.asarray(part) for part in parts]
            return np.concatenate(arrays, dtype=self._types[name].base.newbyteorder(">"))
        if self._types[name] == "string":
            return ak.concatenate(parts)
        return ak.concatenate([as_jagged(part) for part in parts])

    def _make_jagged(self, names: list[str]) -> None:
        """Write the entries so far again, with lists of variable length in these branches."""
        from .root_file import open_root

        self.__exit__(None)
        for name in names:
            self._types[name] = f"var * {self._types[name].base.name}"
        with open_root(str(self._path), InputOptions()) as written:
            self._path.unlink()  # It stays readable while it is open.
            self._create()
            for start, stop in pairwise(written.boundaries()):
                self._pending = [written.read_stored(list(self._types), start, stop)]
                self._flush()


def write_tree(
    path: str | Path, name: str, chunks: Iterable[Mapping[str, Any]], compression: str = "lz4"
) -> int:
    """Write the chunks as the TTree ``name`` of a new file, and return the number of entries."""
    with TreeWriter(path, name, compression) as tree:
        for chunk in chunks:
            tree.extend(chunk)
    return tree.entries


def is_writable(column: Any) -> bool:
    """Whether a TTree can take the column: numbers, arrays or lists of them, or text."""
    return _branch_type(column) is not None


def _branch_type(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        if column.dtype.kind not in "biuf":
            return "string" if column.dtype.kind == "U" and column.ndim == 1 else None
        dtype, shape = column.dtype.newbyteorder("="), column.shape[1:]
        return f"var * {dtype.name}" if shape == (0,) else np.dtype((dtype, shape))
    content, shape = column.type.content, ()
    if content.parameter("__array__") == "string":
        return "string"
    if isinstance(content, ak.types.ListType) and isinstance(content.content, ak.types.NumpyType):
        return f"var * {content.content.primitive}"
    while isinstance(content, ak.types.RegularType):
        content, shape = content.content, (*shape, content.size)
    return np.dtype((content.primitive, shape)) if isinstance(content, ak.types.NumpyType) else None


def _type(name: str, column: Any) -> Any:
    if not is_writable(column):
        raise HepselError(
            f"`{name}` cannot be written to a TTree, which takes numbers, arrays, "
            "simple lists and text. Leave it out."
        )
    return _branch_type(column)


def _fits(column: Any, branch_type: Any) -> bool:
    if not isinstance(branch_type, np.dtype) or len(branch_type.shape) != 1:
        return True
    return getattr(_branch_type(column), "shape", None) == branch_type.shape
