"""Choose one digitizer channel, so that detectors are never mixed."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..errors import HepselError
from .roles import listing
from .source import AmbiguousInput, InputOptions

_WINDOWS, _WINDOW_EVENTS = 8, 64
Identify = Callable[[int, int], tuple[np.ndarray, np.ndarray]]
"""Gives the board and channel numbers of the records in a range of entries."""


class Channel(NamedTuple):
    board: int
    number: int

    def __str__(self) -> str:
        return f"channel {self.number}" + (f" of board {self.board}" if self.board else "")


class ChannelChoice:
    """Decides from a few places in the file, then checks each record as it is read.

    A scan of the whole file is needed only to word an error, or to find a rare channel.
    """

    def __init__(
        self,
        location: str,
        options: InputOptions,
        identify: Identify,
        boundaries: Callable[[], list[int]],
    ) -> None:
        self._location, self._options = location, options
        self._identify, self._boundaries = identify, boundaries
        self.known_counts: Mapping[Channel, int] | None = None
        self._chosen: Channel | None = None

    def counts(self) -> Mapping[Channel, int]:
        """The number of records of each channel."""
        if self.known_counts is None:
            self.known_counts = self._count(pairwise(self._boundaries()))
        return self.known_counts

    def chosen(self) -> Channel:
        if self._chosen is None:
            entries = self._boundaries()[-1]
            found: list[Channel] = []
            if entries > 4 * _WINDOWS * _WINDOW_EVENTS:
                starts = np.linspace(0, entries - _WINDOW_EVENTS, _WINDOWS, dtype=int).tolist()
                found = self.allowed(self._count((at, at + _WINDOW_EVENTS) for at in starts))
            if len(found) != 1:
                found = self.allowed(self.counts())
            if len(found) != 1:
                raise self._refusal()
            self._chosen = found[0]
        return self._chosen

    def is_chosen(self, boards: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Which of these records belong to the chosen channel."""
        board, number = self.chosen()
        mask = (boards == board) & (numbers == number)
        if not mask.all() and self.allowed(_tally(boards[~mask], numbers[~mask])):
            raise self._refusal()
        return mask

    def _count(self, ranges: Iterable[tuple[int, int]]) -> Mapping[Channel, int]:
        counts: Counter[Channel] = Counter()
        for start, stop in ranges:
            counts.update(_tally(*self._identify(start, stop)))
        return dict(sorted(counts.items()))

    def allowed(self, channels: Iterable[Channel]) -> list[Channel]:
        """Those that the options do not rule out."""
        return [
            channel
            for channel in channels
            if self._options.channel in (None, channel.number)
            and self._options.board in (None, channel.board)
        ]

    def _refusal(self) -> HepselError:
        counts = self.counts()
        choices = [f"{channel} ({count:,} events)" for channel, count in counts.items()]
        flags = "--channel" + (" and --board" if len({c.board for c in counts}) > 1 else "")
        if self.allowed(counts):
            message = f"{self._location} has several channels: {listing(choices)}. Choose one with"
            return AmbiguousInput(f"{message} {flags}.", "channel", choices)
        return HepselError(
            f"{self._location} has no events of the chosen channel, only "
            f"{listing(choices) or 'empty ones'}. Change {flags}, or leave the file out."
        )


def _tally(boards: np.ndarray, numbers: np.ndarray) -> dict[Channel, int]:
    return {
        Channel(int(board), int(number)): int(count)
        for board in np.unique(boards)
        for number, count in zip(
            *np.unique(numbers[boards == board], return_counts=True), strict=True
        )
    }
