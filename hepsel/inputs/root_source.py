"""What TTrees and RNTuples share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from ..errors import HepselError
from . import roles
from .file import InputFile, brief, damaged
from .source import CHUNK_BYTES, InputOptions
from .stored import FileSource

# Either of these shows that CoMPASS wrote a tree's Timestamp, which then counts picoseconds.
_COMPASS_TREES = ("Data", "Data_R", "Data_F")
_COMPASS_BRANCHES = {"Channel", "Board", "Flags"}
_COMPASS_CLOCK = roles.Clock("Timestamp", 1e-12)
LARGEST_CHUNK_BYTES = 16 << 20


class Contents(NamedTuple):
    """An open tree and its branches."""

    tree: Any
    stored: Mapping[str, str]
    mean_lengths: Mapping[str, float]

    @property
    def has_waveforms(self) -> bool:
        return bool(roles.waveform_candidates(self.stored, self.mean_lengths))


class RootSource(FileSource):
    hashed_whole = False  # The first piece holds the file's UUID.

    def __init__(
        self, file: InputFile, name: str, contents: Contents, options: InputOptions
    ) -> None:
        self.tree, self.file, self._tree = name, file, contents.tree
        names = contents.stored.keys()
        is_compass = names >= _COMPASS_BRANCHES or (name in _COMPASS_TREES and "Samples" in names)
        clock = _COMPASS_CLOCK if is_compass and _COMPASS_CLOCK.column in names else None
        entries = int(contents.tree.num_entries)
        super().__init__(
            file.location, options, entries, contents.stored, 0, clock, contents.mean_lengths
        )
        if all(roles.shape_of(type_text) is None for type_text in self.stored.values()):
            # This refuses a class that uproot cannot read.
            self.read_stored(list(self.stored)[:1], 0, 1)

    @staticmethod
    @abstractmethod
    def describe(tree: Any) -> Contents:
        """The branches, from metadata alone."""

    @abstractmethod
    def _read_branch(self, name: str, start: int, stop: int) -> Any: ...

    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        out = {}
        for name in names:
            try:
                out[name] = self._read_branch(name, start, stop)
                if len(out[name]) != stop - start:
                    raise ValueError("it has fewer entries than its tree")
            except HepselError:
                raise
            except Exception as error:
                if roles.shape_of(self.stored[name]) is None:
                    raise HepselError(
                        f"{self.location}: `{name}` holds the C++ class {self.stored[name]}, "
                        "which uproot cannot read. With the class's own library, copy the "
                        "waveforms into a plain array or vector branch."
                    ) from error
                cause = f"reading `{name}` from entry {start:,} failed ({brief(error)})"
                raise damaged(self.location, cause) from error
        return out


def form_type(form: Any) -> str | None:
    """The type of a column of numbers or of nested lists of them, from its awkward form."""
    shape: list[int | None] = []
    while form.is_list and not form.parameter("__array__"):
        shape.append(form.size if form.is_regular else None)
        form = form.content
    return roles.type_name(form.primitive, [*shape, *form.inner_shape]) if form.is_numpy else None


def plain_if_regular(array: Any, type_text: str) -> Any:
    """A writable NumPy array for a column of fixed shape."""
    shape = roles.shape_of(type_text)
    return array if shape is None or None in shape else np.array(ak.to_numpy(array))


def aligned_boundaries(edges: np.ndarray, event_bytes: float, most_events: int) -> list[int]:
    """Chunks of whole baskets. Only a basket that is too large on its own is cut."""
    event_bytes = max(event_bytes, 1)
    usual = min(max(int(CHUNK_BYTES / event_bytes), 1), most_events)
    largest = min(max(int(LARGEST_CHUNK_BYTES / event_bytes), 1), 4 * most_events)
    cuts = [0]
    while (start := cuts[-1]) < edges[-1]:
        following = edges[edges.searchsorted(start, "right")]
        fitting = edges[edges.searchsorted(start + usual, "right") - 1]
        cuts.append(int(max(fitting, min(following, start + largest))))
    return cuts
