"""ROOT TTrees."""

import re
from collections import Counter
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import uproot

from ..errors import HepselError
from . import roles
from .baskets import BasketReader, Layout
from .file import blaming, damaged
from .root_source import Contents, RootSource, aligned_boundaries, form_type, plain_if_regular
from .stored import MAX_CHUNK_EVENTS

_TARRAYS = {
    f"TArray{code}": np.dtype(f">{kind}")
    for code, kind in {"C": "i1", "S": "i2", "I": "i4", "L64": "i8", "F": "f4", "D": "f8"}.items()
}
_NESTED_VECTOR = re.compile(r"std::vector<std::vector<\w+>>")
_PACKED_ARRAY = re.compile(r"\]/[fd]\[")  # As in adc[n]/f[0,100,14].
_TARRAY_HEADER_BYTES, _VECTOR_HEADER_BYTES, _TABLE_BYTES = 4, 10, 4


class TreeSource(RootSource):
    """Plain numbers come straight from the baskets, and anything else through uproot."""

    format = "ROOT TTree"

    @staticmethod
    def describe(tree: Any) -> Contents:
        stored, mean_lengths = {}, {}
        for name, (branch, leaf) in _branches(tree).items():
            stored[name] = _type(branch, leaf)
            shape = roles.shape_of(stored[name])
            if shape and shape[-1] is None and tree.num_entries and not branch.embedded_baskets:
                numbers = branch.member("fTotBytes") / tree.num_entries - _TABLE_BYTES
                numbers -= _VECTOR_HEADER_BYTES * (branch.count_branch is None)
                mean_lengths[name] = numbers / np.dtype(stored[name].partition("[")[0]).itemsize
        return Contents(tree, stored, mean_lengths)

    @cached_property
    def _branches(self) -> dict[str, tuple[Any, str | None]]:
        return _branches(self._tree)

    @cached_property
    def _readers(self) -> dict[str, BasketReader | None]:
        return {}

    def _read_branch(self, name: str, start: int, stop: int) -> Any:
        branch, leaf = self._branches[name]
        if name not in self._readers:
            layout = None if _is_packed(branch) else _layout(branch)
            self._readers.setdefault(name, layout and BasketReader(self.file, branch, layout))
        if reader := self._readers[name]:
            rows = reader.read(start, stop)
            if leaf is None:
                return rows
            values = rows.view(branch.interpretation.from_dtype)[leaf][:, 0]
            return values.astype(values.dtype.newbyteorder("="))
        if _is_packed(branch):
            raise HepselError(
                f"{self.location}: `{name}` is an array of packed floats with its own range, "
                "which uproot decodes wrongly. Copy it to a plain float branch with ROOT."
            )
        array = branch.array(entry_start=start, entry_stop=stop, array_cache=None)
        return plain_if_regular(ak.to_packed(array), self.stored[name])

    def boundaries(self, chunk_events: int | None = None) -> list[int]:
        return super().boundaries(chunk_events) if chunk_events else list(self._boundaries)

    @cached_property
    def _boundaries(self) -> list[int]:
        """Follows the waveforms' baskets, or else those of the largest branch."""
        sizes = {name: max(b.member("fTotBytes"), 0) for name, (b, _) in self._branches.items()}
        names = [self.branch] if self.options.branch else self.candidates
        leading = max(names or sizes, key=sizes.__getitem__)
        total = sizes[leading] if len(names) == 1 else sum(sizes.values())
        with blaming(self.location):
            edges = np.minimum(self._branches[leading][0].entry_offsets, self.entries)
        if edges.max() < self.entries:
            raise damaged(self.location, f"`{leading}` has fewer entries than its tree")
        return aligned_boundaries(np.unique(edges), total / self.entries, MAX_CHUNK_EVENTS)

    def close(self) -> None:
        self._readers.clear()
        super().close()


def _branches(tree: Any) -> dict[str, tuple[Any, str | None]]:
    """The branches that hold data, each under its own name unless another has it too. One with
    a list of leaves, as in ``time/l:adc[1024]/s``, is there once for each leaf."""
    ends = {path: branch for path, branch in tree.iteritems() if not branch.branches}
    uses = Counter(branch.name for branch in ends.values())
    found = {}
    for path, branch in ends.items():
        name = branch.name if uses[branch.name] == 1 else path
        for leaf in _leaves(branch) or [None]:
            found[f"{name}.{leaf}" if leaf else name] = branch, leaf
    return found


def _leaves(branch: Any) -> list[str | None]:
    """The names in a list of leaves of fixed size."""
    leaves = branch.member("fLeaves")
    if len(leaves) < 2 or type(branch.interpretation) is not uproot.AsDtype:
        return []
    return list(branch.interpretation.from_dtype.names or ())


def _is_packed(branch: Any) -> bool:
    return any(_PACKED_ARRAY.search(leaf.member("fTitle")) for leaf in branch.member("fLeaves"))


def _layout(branch: Any) -> Layout | None:
    """How a branch is stored, if that is simple enough to read without uproot."""
    reading = branch.interpretation
    if _leaves(branch):
        return Layout(np.dtype(np.uint8), (reading.from_dtype.itemsize,))
    if type(reading) is uproot.AsDtype and reading.from_dtype.base.kind in "biuf":
        return Layout(reading.from_dtype.base, reading.from_dtype.shape)
    # With I/O features, baskets may leave out their table of entries.
    if branch.has_member("fIOFeatures") and branch.member("fIOFeatures").member("fIOBits"):
        return None
    if type(reading) is uproot.AsJagged and type(reading.content) is uproot.AsDtype:
        dtype = reading.content.from_dtype
        if dtype.kind in "biuf" and reading.header_bytes in (0, 1, _VECTOR_HEADER_BYTES):
            return Layout(dtype, None, reading.header_bytes)
    if type(reading) is uproot.AsObjects and branch.typename in _TARRAYS:
        return Layout(_TARRAYS[branch.typename], None, _TARRAY_HEADER_BYTES)
    if type(reading) is uproot.AsObjects and _NESTED_VECTOR.fullmatch(branch.typename):
        outer = reading.model
        if outer.header and isinstance(outer.values.values, np.dtype):
            return Layout(outer.values.values, None, _VECTOR_HEADER_BYTES, nested=True)
    return None


def _type(branch: Any, leaf: str | None) -> str:
    if leaf:
        dtype = branch.interpretation.from_dtype[leaf]
        return roles.type_name(dtype.base.name, dtype.shape)
    try:
        if layout := _layout(branch):
            shape = (None,) * (1 + layout.nested) if layout.shape is None else layout.shape
            return roles.type_name(layout.dtype.name, shape)
        return form_type(branch.interpretation.awkward_form(branch.file)) or branch.typename
    except Exception:  # One class that uproot cannot describe must not block the other branches.
        return branch.member("fClassName", none_if_missing=True) or "unknown"
