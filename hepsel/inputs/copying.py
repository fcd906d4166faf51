"""The one copy that takes samples out of a file's bytes, dropping headers and swapping bytes."""

import numpy as np
from numba import njit


@njit(inline="always")
def _copy_reversed(source: np.ndarray, out: np.ndarray, width: int) -> None:
    # Bytes move in pairs, so that ``out`` may be ``source``.
    for item in range(len(out) // width):
        for byte in range((width + 1) // 2):
            low, high = item * width + byte, item * width + width - 1 - byte
            out[low], out[high] = source[high], source[low]


@njit(inline="always")
def _copy(source: np.ndarray, out: np.ndarray, swap_width: int) -> None:
    # Constant widths let the compiler use vector shuffles.
    if swap_width == 1:
        _copy_reversed(source, out, 1)
    elif swap_width == 2:
        _copy_reversed(source, out, 2)
    elif swap_width == 4:
        _copy_reversed(source, out, 4)
    else:
        _copy_reversed(source, out, 8)


@njit(cache=True, nogil=True)
def swap_in_place(buffer: np.ndarray, swap_width: int) -> None:
    """Reverse each group of ``swap_width`` bytes. NumPy's ``byteswap`` is far slower."""
    _copy(buffer, buffer, swap_width)


@njit(cache=True, nogil=True)
def copy_runs(
    source: np.ndarray, starts: np.ndarray, sizes: np.ndarray, out: np.ndarray, swap_width: int
) -> None:
    """Join runs of bytes in ``out``, reversing each group of ``swap_width`` (1, 2, 4 or 8)."""
    filled = 0
    for run in range(len(starts)):
        start, size = starts[run], sizes[run]
        if start < 0 or size < 0 or start + size > len(source) or filled + size > len(out):
            raise ValueError("an entry lies outside its data")
        _copy(source[start : start + size], out[filled : filled + size], swap_width)
        filled += size
