"""Find and parse lines of numbers in text files of any size."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import HepselError
from .file import InputFile
from .rows import as_rows
from .source import CHUNK_BYTES, MAX_SAMPLES

MAX_LINE_BYTES = 32 * MAX_SAMPLES
BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def line_blocks(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """The offset and bytes of each part of the file in turn, cut between lines."""
    has_mark = file.read(0, min(file.size, 3)).tobytes() == BYTE_ORDER_MARK
    offset, pending = len(BYTE_ORDER_MARK) * has_mark, b""
    for position, block in file.blocks(offset):
        pending += block.data
        is_last = position + CHUNK_BYTES >= file.size
        # A final \r may be half of \r\n.
        cut = (
            len(pending) if is_last else max(pending.rfind(b"\n"), pending.rfind(b"\r", 0, -1)) + 1
        )
        if len(pending) - cut > MAX_LINE_BYTES:
            raise HepselError(
                f"{file.location} has a line of over {MAX_LINE_BYTES >> 20} MB. "
                f"Write one waveform a line, of at most {MAX_SAMPLES:,} samples."
            )
        yield offset, pending[:cut]
        offset, pending = offset + cut, pending[cut:]


def numbered_lines(file: InputFile) -> Iterator[tuple[int, int, bytes]]:
    """The number, offset and bytes of each line."""
    number = 0
    for offset, block in line_blocks(file):
        for line in block.splitlines(keepends=True):
            number += 1
            yield number, offset, line
            offset += len(line)


def parse_rows(
    location: str,
    rows: Sequence[bytes],
    places: Sequence[int],
    separator: str | None,
    dtype: Any,
    counting: str = "line",
) -> Any:
    """One row of samples from each text. ``places`` count lines or events, for messages."""
    parsed = [np.empty(0, dtype)]
    for row, place in zip(rows, places, strict=True):
        try:
            parsed.append(_parse(row, separator, dtype) if row else parsed[0])
        except ValueError:
            cells = row.split(separator.encode() if separator else None)
            cell = next((cell for cell in cells if not _is_valid(cell, dtype)), row)
            shown = cell[:40].decode(errors="replace").strip()
            raise HepselError(
                f"{location}, {counting} {place}: {f'`{shown}`' if shown else 'an empty cell'} is "
                "not a valid sample. Correct it or remove that event."
            ) from None
    return as_rows(np.concatenate(parsed), np.array([len(row) for row in parsed[1:]], np.int64))


def _parse(row: bytes, separator: str | None, dtype: Any) -> np.ndarray:
    return np.loadtxt([row], dtype, comments=None, delimiter=separator, ndmin=1)


def _is_valid(cell: bytes, dtype: Any) -> bool:
    try:
        return bool(cell.strip()) and len(_parse(cell, None, dtype)) == 1
    except ValueError:
        return False
