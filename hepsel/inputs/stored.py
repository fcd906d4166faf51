"""What all formats share: from the columns as stored to ``waveform``, ``time_s`` and ``status``."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import awkward as ak
import numpy as np
import xxhash

from ..errors import HepselError, unknown
from ..status import Status
from . import roles
from .channels import ChannelChoice
from .file import InputFile
from .roles import Clock
from .rows import as_jagged, as_rows, blank_rows, emptied, flatten_rows
from .source import CHUNK_BYTES, AmbiguousInput, InputOptions, Source

MAX_CHUNK_EVENTS = 1 << 16


class StoredSource(Source):
    """A base for formats. Give it the stored columns, ``read_stored`` and ``digest``.

    ``stored`` maps names to types such as ``uint16``, ``uint16[1024]`` or ``uint16[]``. Columns
    named ``channel`` and ``board`` select the channel. ``clock`` is given only where the format
    fixes the unit of its timestamps.
    """

    tree: str | None = None

    def __init__(
        self,
        location: str,
        options: InputOptions,
        entries: int,
        stored: Mapping[str, str],
        event_bytes: float,
        clock: Clock | None = None,
        mean_lengths: Mapping[str, float] | None = None,
    ) -> None:
        if not entries:
            where = f" in `{self.tree}`" if self.tree else ""
            raise HepselError(f"{location} has no events{where}. Check the run, or leave it out.")
        self.location, self.options, self.entries, self.stored = location, options, entries, stored
        self.event_bytes = event_bytes
        self.candidates = roles.waveform_candidates(stored, mean_lengths or {})
        self.clock = roles.choose_clock(location, stored, options, clock)
        self._is_digitized = bool(self.candidates or options.branch or clock)
        self._number = next(iter(roles.named(stored, roles.CHANNEL_NAMES)), None)
        self._board = next(iter(roles.named(stored, roles.BOARD_NAMES)), None)

    @abstractmethod
    def read_stored(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        """New arrays in native byte order. Lists of one length may come as a 2-D array."""

    @abstractmethod
    def digest(self) -> str:
        """A hash of the content."""

    @cached_property
    def branch(self) -> str:
        """The stored column of waveforms."""
        return roles.choose_waveform(
            self.location, self.stored, self.candidates, self.options.branch
        )

    @cached_property
    def aliases(self) -> Mapping[str, str]:
        """The stored column behind each name, apart from the three computed ones."""
        names = {name: name for name in self.stored}
        if "status" in names and self.tree != "hepsel":  # Its codes are not ours.
            names["input_status"] = names.pop("status")
        if self._is_digitized:
            for name, pattern in (("channel", roles.CHANNEL_NAMES), ("flags", "flags")):
                for column in roles.named(self.stored, pattern):
                    names.setdefault(name, column)
        return names

    @cached_property
    def columns(self) -> Mapping[str, str]:
        types = {name: self.stored[column] for name, column in self.aliases.items()}
        if len(self.candidates) == 1 or self.options.branch:
            types["waveform"] = roles.type_name(
                self.stored[self.branch].partition("[")[0], self._shape[-1:]
            )
        elif self.candidates:
            types["waveform"] = "ambiguous"
        if self.clock:
            types["time_s"] = "float64"
        if self._has_channel_rows:
            types["status"] = "uint8"
        return types

    @property
    def _shape(self) -> tuple[int | None, ...]:
        return roles.shape_of(self.stored[self.branch]) or ()

    @cached_property
    def _has_channel_axis(self) -> bool:
        """Whether each event holds the waveforms of several channels."""
        return bool(len(self.candidates) == 1 or self.options.branch) and len(self._shape) == 2

    @property
    def _has_channel_rows(self) -> bool:
        """Whether each event belongs to one channel."""
        matters = self._is_digitized or self.options.chooses_channel
        return bool(self._number or self._board) and matters and not self._has_channel_axis

    @cached_property
    def channels(self) -> ChannelChoice | None:
        """The channels, where the input tells them apart."""
        if self._has_channel_rows or self._has_channel_axis:
            return ChannelChoice(self.location, self.options, self._identify, self.boundaries)
        if self.options.channel or self.options.board:
            remedy = "Leave out --channel and --board"
            if len(self.candidates) > 1:
                remedy += f", and choose among {roles.listing(self.candidates)} with --branch"
            raise HepselError(f"{self.location} has no channel numbers. {remedy}.")
        return None

    @property
    def channel(self) -> str | None:
        return str(self.channels.chosen()) if self.channels else None

    @cached_property
    def fingerprint(self) -> str:
        try:
            choices = [self.tree, self.branch if "waveform" in self.columns else None, self.channel]
        except AmbiguousInput:
            choices = [self.tree]
        return xxhash.xxh3_128_hexdigest(ascii([self.digest(), *choices]).encode())

    def boundaries(self, chunk_events: int | None = None) -> list[int]:
        fitting = min(max(int(CHUNK_BYTES / max(self.event_bytes, 1)), 1), MAX_CHUNK_EVENTS)
        return super().boundaries(chunk_events or fitting)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        if start < 0 or stop < start:
            raise ValueError(f"{start} to {stop} is not a range of entries")
        start, stop = min(start, self.entries), min(stop, self.entries)
        origins = {name: self._origin(name) for name in names}
        selecting = "waveform" in names or origins.get("status", "") is None
        channels = self.channels if selecting else None
        numbers = self._numbering if channels else []
        needed = dict.fromkeys(filter(None, [*origins.values(), *numbers]))
        stored = self.read_stored(list(needed), start, stop)
        chosen = channels.is_chosen(*self._numbers(stored, stop - start)) if channels else None
        out: dict[str, Any] = {}
        for name, origin in origins.items():
            if origin is None:
                out[name] = np.uint8(Status.OTHER_CHANNEL) * ~np.asarray(chosen)
            elif name == "waveform":
                rows = stored[origin]
                if list(origins.values()).count(origin) > 1 and isinstance(rows, np.ndarray):
                    rows = rows.copy()
                out[name] = self._waveform(rows, chosen)
            elif name == "time_s" and self.clock:
                out[name] = np.multiply(stored[origin], self.clock.tick_s, dtype=np.float64)
            else:
                is_jagged = self.stored[origin].endswith("[]")
                out[name] = as_jagged(stored[origin]) if is_jagged else stored[origin]
        return out

    def _origin(self, name: str) -> str | None:
        if name == "waveform":
            return self.branch
        if name == "time_s" and self.clock:
            return self.clock.column
        if name == "status" and self._has_channel_rows:
            return None
        if name not in self.aliases:
            raise HepselError(f"{self.location}: {unknown('branch', name, self.columns)}")
        return self.aliases[name]

    @cached_property
    def _numbering(self) -> list[str]:
        """The stored columns that tell the channels apart."""
        if self._has_channel_axis:
            return roles.named(self.stored, roles.CHANNEL_LIST_NAMES, 1)[:1] or [self.branch]
        return [name for name in (self._board, self._number) if name]

    def _identify(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        if self._has_channel_axis and self._numbering == [self.branch] and self._shape[0]:
            # The shape says it all, so spare reading the waveforms.
            stored = {self.branch: np.empty((stop - start, self._shape[0], 0))}
        else:
            stored = self.read_stored(self._numbering, start, stop)
        return self._numbers(stored, stop - start)

    def _numbers(self, stored: Mapping[str, Any], events: int) -> tuple[np.ndarray, np.ndarray]:
        """The board and channel of each waveform, event after event."""
        if not self._has_channel_axis:
            zeros = np.zeros(events, np.uint8)
            return stored.get(self._board or "", zeros), stored.get(self._number or "", zeros)
        column = stored[self._numbering[0]]
        if self._numbering != [self.branch]:
            numbers = flatten_rows(column)[0]
        elif isinstance(column, np.ndarray):
            numbers = np.tile(np.arange(column.shape[1]), events)
        else:
            numbers = flatten_rows(ak.local_index(column, axis=1))[0]
        return np.zeros_like(numbers), numbers

    def _waveform(self, rows: Any, chosen: np.ndarray | None) -> Any:
        if chosen is not None and self._has_channel_axis:
            rows = self._pick(rows, chosen)
        if not isinstance(rows, np.ndarray):
            values, lengths = flatten_rows(rows)
            roles.check_length(self.location, lengths.max(initial=0))
            rows = as_rows(values, lengths)
        else:
            roles.check_length(self.location, rows.shape[1])
        if chosen is not None and not self._has_channel_axis and not chosen.all():
            rows = blank_rows(rows, ~chosen)
        return rows

    def _pick(self, rows: Any, chosen: np.ndarray) -> Any:
        """One waveform of each event's several. An event without that channel is empty."""
        if isinstance(rows, np.ndarray) and self._numbering == [self.branch]:
            return rows[chosen.reshape(rows.shape[:2])]
        events = np.repeat(np.arange(len(rows)), ak.to_numpy(ak.num(rows)))
        if len(events) != len(chosen) or not np.diff(events[chosen]).all():
            raise HepselError(
                f"{self.location}: `{self._numbering[0]}` does not give each waveform of "
                f"`{self.branch}` its own channel. Write one waveform an event, or a channel a "
                "branch."
            )
        values, lengths = emptied(ak.flatten(rows), ~chosen)
        return as_rows(values, np.bincount(events, lengths, len(rows)).astype(np.int64))


class FileSource(StoredSource):
    """A format that is read through one ``InputFile``."""

    file: InputFile
    hashed_whole: ClassVar[bool] = True
    """Whether the fingerprint needs every byte. A few pieces do where they hold timestamps."""

    def digest(self) -> str:
        return self.file.digest(self.hashed_whole)

    def close(self) -> None:
        self.file.close()
