"""ROOT RNTuples."""

from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from .file import blaming
from .recent import Recent
from .roles import shape_of
from .root_source import Contents, RootSource, aligned_boundaries, form_type, plain_if_regular
from .rows import as_rows
from .stored import MAX_CHUNK_EVENTS


class NtupleSource(RootSource):
    """uproot reads whole clusters, which can hold a gigabyte, so lists are read by the page."""

    format = "ROOT RNTuple"

    @staticmethod
    def describe(tree: Any) -> Contents:
        stored, mean_lengths = {}, {}
        for name, form in _forms(tree).items():
            stored[name] = form_type(form) or tree[name].typename or "record"
            if (column := _number_column(tree, form)) is not None and tree.num_entries:
                clusters = tree.page_link_list
                numbers = sum(page.num_elements for c in clusters for page in c[column].pages)
                mean_lengths[name] = numbers / tree.num_entries
        return Contents(tree, stored, mean_lengths)

    @cached_property
    def _forms(self) -> dict[str, Any]:
        return _forms(self._tree)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.array([*(c.num_first_entry for c in self._tree.cluster_summaries), self.entries])

    @cached_property
    def _recent(self) -> dict[str, Recent]:
        return {name: Recent(4) for name in self.stored}

    def _read_branch(self, name: str, start: int, stop: int) -> Any:
        edges, form = self._edges, self._forms[name]
        first = min(int(edges.searchsorted(start, "right")), len(edges) - 1) - 1
        spans = [
            (at, max(start - edges[at], 0), min(stop, edges[at + 1]) - edges[at])
            for at in range(first, max(int(edges.searchsorted(stop)), first + 1))
        ]
        column = _number_column(self._tree, form)
        if column is None:
            parts = [
                self._recent[name].get(at, self._cluster, name, at)[low:high]
                for at, low, high in spans
            ]
            return plain_if_regular(ak.concatenate(parts), self.stored[name])
        pieces, lengths = [np.empty(0, form.content.primitive)], []
        for at, low, high in spans:
            offsets = self._recent[name].get(at, self._offsets, form, at)[low : high + 1]
            pieces += self._page_slices(name, column, at, offsets[0], offsets[-1])
            lengths.append(np.diff(offsets))
        return as_rows(np.concatenate(pieces), np.concatenate(lengths))

    def _cluster(self, name: str, cluster: int) -> Any:
        start, stop = self._edges[cluster : cluster + 2].tolist()
        array = self._tree.arrays([name], entry_start=start, entry_stop=stop, array_cache=None)
        return array[name]

    def _offsets(self, form: Any, cluster: int) -> np.ndarray:
        """Where each entry's numbers start in the cluster."""
        entries = self._edges[cluster + 1] - self._edges[cluster]
        if form.is_regular:
            return np.arange(entries + 1) * form.size
        column = _column(form)
        pages = range(len(self._tree.page_link_list[cluster][column].pages))
        ends = [self._page(column, cluster, page) for page in pages]
        offsets = np.concatenate([[0], *ends], dtype=np.int64)
        if len(offsets) != entries + 1 or (np.diff(offsets) < 0).any():
            raise ValueError("a cluster's table of entries is wrong")
        return offsets

    def _page_slices(
        self, name: str, column: int, cluster: int, start: int, stop: int
    ) -> list[Any]:
        pages = self._tree.page_link_list[cluster][column].pages
        edges = np.cumsum([0, *(page.num_elements for page in pages)])
        pieces = []
        for at in range(edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)):
            page = self._recent[name].get((cluster, at), self._page, column, cluster, at)
            pieces.append(page[max(start - edges[at], 0) : stop - edges[at]])
        return pieces

    def _page(self, column: int, cluster: int, index: int) -> np.ndarray:
        metadata = self._tree.get_field_metadata(column)
        page = self._tree.page_link_list[cluster][column].pages[index]
        out = np.empty(page.num_elements, metadata.dtype)
        self._tree.read_page(out, cluster, column, index, metadata)
        self._tree.post_process(out, metadata)
        return out

    def boundaries(self, chunk_events: int | None = None) -> list[int]:
        if chunk_events:
            return super().boundaries(chunk_events)
        with blaming(self.location):
            lengths = self.describe(self._tree).mean_lengths
        event_bytes = sum(
            lengths.get(name, 1) * np.dtype(text.partition("[")[0]).itemsize
            for name, text in self.stored.items()
            if shape_of(text) is not None
        )
        return aligned_boundaries(self._edges, event_bytes, MAX_CHUNK_EVENTS)


def _forms(tree: Any) -> dict[str, Any]:
    form = tree.to_akform()[0]
    return dict(zip(form.fields, form.contents, strict=True))


def _column(form: Any) -> int:
    return int(form.form_key.split("-")[1])


def _number_column(tree: Any, form: Any) -> int | None:
    """The column with the numbers of a simple list, if they are stored in one plain way."""
    if not (form.is_list and form.content.is_numpy and form_type(form)):
        return None
    column = _column(form.content)
    record = tree.column_records[column]
    plain = record.nbits == 8 * np.dtype(form.content.primitive).itemsize
    present = all(column < len(c) and not c[column].suppressed for c in tree.page_link_list)
    return column if plain and present and not record.first_element_index else None
