"""The bytes of an input, for several threads at once."""

import os
import stat
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import xxhash

from ..errors import HepselError
from .source import CHUNK_BYTES

_LARGEST_KEPT_BYTES = 48 << 20
_PROBES, _PROBE_BYTES = 16, 16 << 10
_buffers = threading.local()


def scratch(purpose: str, size: int) -> np.ndarray:
    """Bytes that this thread reuses at its next call, because new pages are slow to touch."""
    if size > _LARGEST_KEPT_BYTES:
        return np.empty(size, np.uint8)
    kept = vars(_buffers)
    if purpose not in kept or len(kept[purpose]) < size:
        kept[purpose] = np.empty(size + size // 8, np.uint8)
    return kept[purpose][:size]


def damaged(location: str, cause: str) -> HepselError:
    """The error for a file whose content makes no sense."""
    return HepselError(
        f"{location} is truncated or corrupt: {cause}. "
        "Copy it again, wait until it is fully written, or leave it out."
    )


def brief(error: Exception) -> str:
    """The first line of a library's message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:160]


@contextmanager
def blaming(location: str) -> Iterator[None]:
    """Libraries fail in any way on damaged bytes. Tell the user which file it was."""
    try:
        yield
    except HepselError:
        raise
    except Exception as error:
        raise damaged(location, brief(error)) from error


class InputFile:
    """A local file, read without a shared position and without mapping it into memory."""

    def __init__(self, location: str) -> None:
        self.location = location
        try:
            # Without O_NONBLOCK, a named pipe would hang here.
            self._descriptor = os.open(location, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise HepselError(
                f"Cannot open {location}: {error.strerror}. Check the name and its permissions."
            ) from None
        self._release = weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        self.size = status.st_size
        if not stat.S_ISREG(status.st_mode):
            raise HepselError(f"{location} is not a regular file. Name the files to read.")

    def fill(self, out: np.ndarray, ranges: Sequence[tuple[int, int]]) -> None:
        """Put the byte ranges one after another into the uint8 array ``out``."""
        free = out.data
        for start, stop in ranges:
            while start < stop:
                try:
                    count = os.preadv(self._descriptor, [free[: stop - start]], start)
                except OSError as error:
                    raise HepselError(
                        f"Cannot read {self.location}: {error.strerror}. Check its disk."
                    ) from None
                if not count:
                    raise damaged(self.location, f"it ends before byte {stop:,}")
                start, free = start + count, free[count:]

    def read(self, start: int, stop: int, reuse: bool = False) -> np.ndarray:
        """A byte range. With ``reuse`` it is valid only until this thread's next such call."""
        if not 0 <= start <= stop <= self.size:
            raise damaged(self.location, f"it has {self.size:,} bytes where {stop:,} are needed")
        out = scratch("stored", stop - start) if reuse else np.empty(stop - start, np.uint8)
        self.fill(out, [(start, stop)])
        return out

    def blocks(self, start: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """The offset and bytes of each part of the file in turn, in a reused buffer."""
        for offset in range(start, self.size, CHUNK_BYTES):
            yield offset, self.read(offset, min(offset + CHUNK_BYTES, self.size), reuse=True)

    def digest(self, whole: bool) -> str:
        """A hash of the whole file, or of its size and of pieces spread across it."""
        hasher = xxhash.xxh3_128(str(self.size).encode())
        if whole or self.size <= _PROBES * _PROBE_BYTES:
            for _, block in self.blocks():
                hasher.update(block.data)
        else:
            starts = np.linspace(0, self.size - _PROBE_BYTES, _PROBES, dtype=np.int64).tolist()
            pieces = scratch("stored", _PROBES * _PROBE_BYTES)
            self.fill(pieces, [(start, start + _PROBE_BYTES) for start in starts])
            hasher.update(pieces.data)
        return hasher.hexdigest()

    def close(self) -> None:
        self._descriptor = -1  # The number may soon belong to another file.
        self._release()
