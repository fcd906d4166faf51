"""Locates pulses in their records, and moves them."""

import numpy as np
from numba import njit

from .vectors import LANES, accumulate


def room_for_sums(records: np.ndarray) -> np.ndarray:
    """Zeros for ``running_sum``, of the narrowest type that holds any record's sum."""
    samples = records.shape[1]
    narrow = samples << 8 * records.itemsize <= 1 << 31
    return np.zeros(samples + 1, float if records.dtype.kind == "f" else "i4" if narrow else "i8")


@njit(cache=True, nogil=True, inline="always")
def running_sum(record: np.ndarray, total: np.ndarray) -> None:
    """Set ``total[i]`` to the sum of the samples before ``i``. ``total[0]`` must be zero."""
    blocks = len(record) // LANES
    accumulate(record, total, blocks)
    for i in range(blocks * LANES, len(record)):
        total[i + 1] = total[i] + record[i]


@njit(cache=True, nogil=True, inline="always")
def _step(total: np.ndarray, at: int, width: int) -> float:
    # Unsigned indices spare numba its test for negative ones.
    return total[np.uintp(at + width)] - 2 * total[np.uintp(at)] + total[np.uintp(at - width)]


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def steepest(total: np.ndarray, first: int, last: int, width: int, sign: int = 1) -> float:
    """Where the sum of the next ``width`` samples most exceeds that of the previous ones.

    ``total[i]`` is the sum of the samples before ``i``, and ``sign`` is -1 for a falling edge.
    The result lies between samples. The difference is smooth over ``width``, so it is searched in
    strides, and then near the best.
    """
    best, position = sign * _step(total, first, width), first
    start, stop, stride = first, last, max(width // 6, 1)
    for _ in range(2):
        for i in range(start, stop + 1, stride):
            step = sign * _step(total, i, width)
            position = i if step > best else position
            best = step if step > best else best
        start, stop, stride = max(position - stride, first), min(position + stride, last), 1
    if not first < position < last:
        return float(position)
    before = sign * _step(total, position - 1, width)
    after = sign * _step(total, position + 1, width)
    bend = 2 * best - before - after
    return position + (min(max(0.5 * (after - before) / bend, -1.0), 1.0) if bend > 0 else 0.0)


@njit(cache=True, nogil=True)
def locate_edges(pulses: np.ndarray, around: int, reach: int, width: int) -> np.ndarray:
    """The position of each positive pulse's edge, within ``reach`` samples of ``around``."""
    samples = pulses.shape[1]
    first, last = max(around - reach, width), min(around + reach, samples - width)
    total = np.zeros(samples + 1)
    edges = np.empty(len(pulses))
    for event in range(len(pulses)):
        running_sum(pulses[event].astype(np.float64), total)
        edges[event] = steepest(total, first, last, width)
    return edges


@njit(cache=True, nogil=True)
def delayed(pulses: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Each pulse moved later by its delay in samples. The ends repeat."""
    events, samples = pulses.shape
    moved = np.empty((events, samples), np.float32)
    for event in range(events):
        whole = int(np.floor(-delays[event]))
        part = -delays[event] - whole
        for i in range(samples):
            left = pulses[event, min(max(i + whole, 0), samples - 1)]
            right = pulses[event, min(max(i + whole + 1, 0), samples - 1)]
            moved[event, i] = left + part * (right - left)
    return moved


def crossing(pulse: np.ndarray, level: float, before: int) -> float:
    """Where ``pulse`` last rises through ``level`` before the sample ``before``."""
    below = np.flatnonzero(pulse[:before] < level)
    if not len(below):
        return 0.0
    last = below[-1]
    return float(last + np.interp(level, pulse[last : last + 2], [0.0, 1.0]))
