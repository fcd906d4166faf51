"""Data-quality cuts: good-time intervals, rate bursts and flag branches, and the live time left."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .config import Quality
from .errors import HepselError
from .inputs import Source, read_table
from .status import Status

_FALSE_BURST_CHANCE = 1e-3
_CLOCK_RESET_S = 1.0


def read_intervals(path: str | Path) -> list[tuple[float, float]]:
    """A table with the columns ``start_s`` and ``stop_s``, or two columns and no header."""
    table = read_table(path)
    start = table.find("start_s", "start", "begin", "from", "1")
    stop = table.find("stop_s", "stop", "end", "end_s", "to", "2")
    if start is None or stop is None or not (table.has_header or len(table.names) == 2):
        raise HepselError(f"{path} lacks the columns `start_s` and `stop_s`. Name them so.")
    return list(zip(table.numbers(start).tolist(), table.numbers(stop).tolist(), strict=True))


def _union(intervals: Any) -> np.ndarray:
    """The same time as sorted intervals that do not touch, shape (n, 2)."""
    joined: list[list[float]] = []
    for start, stop in sorted(map(tuple, intervals)):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], stop)
        else:
            joined.append([start, stop])
    return np.reshape(np.array(joined, float), (-1, 2))


def _inside(intervals: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    return np.searchsorted(intervals.ravel(), time_s, side="right") % 2 == 1


def find_bursts(time_s: np.ndarray, window_s: float, live_s: float) -> np.ndarray:
    """The windows with more events than a steady rate gives in one file of a thousand."""
    from scipy.special import pdtrc

    windows, counts = np.unique(np.floor(time_s / window_s), return_counts=True)
    trials = live_s / window_s + 1
    burst = np.zeros(len(counts), bool)
    # Bursts inflate the mean rate, so estimate it again without those found.
    while len(counts) and trials > burst.sum() + 1:
        expected = counts[~burst].sum() / (trials - burst.sum())
        found = (pdtrc(counts - 1, expected) * trials < _FALSE_BURST_CHANCE) & (counts > 1)
        if not np.any(found & ~burst):
            break
        burst |= found
    return _union(np.column_stack([windows[burst], windows[burst] + 1]) * window_s)


@dataclass
class Clock:
    """Follows a file's timestamps, chunk by chunk in order."""

    first_s: float = np.inf
    last_s: float = -np.inf
    broken: bool = False
    """The clock was reset or is not a number, so its span is not the file's duration."""

    def tick(self, time_s: np.ndarray, status: np.ndarray) -> None:
        time_s = time_s[status != Status.OTHER_CHANNEL]
        if len(time_s):
            latest_s = np.maximum.accumulate(np.maximum(time_s, self.last_s))
            self.broken |= not np.all(latest_s - time_s <= _CLOCK_RESET_S)
            self.first_s, self.last_s = min(self.first_s, time_s.min()), latest_s[-1]


def _flag(text: str) -> tuple[str, int | None]:
    branch, _, bits = text.partition("&")
    try:
        return branch.strip(), int(bits, 0) if bits else None
    except ValueError:
        raise HepselError(f"`{text}` is not a flag. Write `BRANCH` or `BRANCH&0x80`.") from None


def quality_columns(quality: Quality) -> dict[str, str]:
    """The input columns that the cuts read, each with the option that asks for it."""
    columns = {_flag(text)[0]: "--veto" for text in quality.veto}
    columns |= {_flag(text)[0]: "--pulser" for text in quality.pulser}
    if quality.good_times or quality.burst_window_s:
        columns["time_s"] = "a cut in time (name the timestamps with --time-branch)"
    return columns


class Gate:
    """Reads chunks of one source, with the quality cuts' verdict in ``status``."""

    def __init__(self, source: Source, quality: Quality) -> None:
        self._source = source
        self._columns = [*quality_columns(quality), *({"status"} & set(source.columns))]
        self._flags = [(*_flag(text), Status.VETOED) for text in quality.veto]
        self._flags += [(*_flag(text), Status.PULSER) for text in quality.pulser]
        self._good = _union(quality.good_times or [(-np.inf, np.inf)])
        self._bursts = _union([])
        self._cuts_time = "time_s" in self._columns
        if quality.burst_window_s:
            self._find_bursts(quality.burst_window_s)

    def _find_bursts(self, window_s: float) -> None:
        clock, times = Clock(), []
        for start in range(0, self._source.entries, 1 << 16):
            chunk = self.read([], start, min(start + (1 << 16), self._source.entries))
            clock.tick(chunk["time_s"], chunk["status"])
            times.append(chunk["time_s"][chunk["status"] == 0])
        if clock.broken:
            raise HepselError(
                f"The timestamps of {self._source.location} jump back, so bursts cannot be found. "
                "Split the file where its clock restarts."
            )
        self._bursts = find_bursts(np.concatenate(times), window_s, self.live_time_s(clock) or 0)

    def read(self, names: Sequence[str], start: int, stop: int) -> dict[str, Any]:
        """The named columns, those that the cuts read, and ``status``."""
        chunk = self._source.read(list(dict.fromkeys([*names, *self._columns])), start, stop)
        status = np.array(chunk.get("status", np.zeros(stop - start)), np.uint8)

        def mark(rows: np.ndarray, reason: Status) -> None:
            status[rows & (status == 0)] = reason

        if self._cuts_time:
            mark(~_inside(self._good, chunk["time_s"]), Status.OUTSIDE_GOOD_TIME)
            mark(_inside(self._bursts, chunk["time_s"]), Status.RATE_BURST)
        for branch, bits, reason in self._flags:
            flags = chunk[branch]
            if not isinstance(flags, np.ndarray) or flags.ndim != 1:
                raise HepselError(f"The flag `{branch}` must hold one number an event.")
            mark((flags if bits is None else flags.astype(np.uint64) & bits) != 0, reason)
        return chunk | {"status": status}

    def live_time_s(self, clock: Clock) -> float | None:
        """The good time between the first and the last event, less the bursts."""
        if clock.broken or not clock.last_s > clock.first_s:
            return None
        ends = np.concatenate([self._good.ravel(), self._bursts.ravel(), [-np.inf, np.inf]])
        ends = np.unique(np.clip(ends, clock.first_s, clock.last_s))
        live = _inside(self._good, ends[:-1]) & ~_inside(self._bursts, ends[:-1])
        return float(np.diff(ends)[live].sum())
