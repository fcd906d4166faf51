"""ROOT's compressed blocks, through the fastest bindings that let other threads run."""

import threading
from typing import NamedTuple

import cramjam
import deflate
import numpy as np
import xxhash
import zstandard

HEADER_BYTES = 9
MAX_BLOCK_BYTES = 0xFFFFFF
_contexts = threading.local()


class Block(NamedTuple):
    """The sizes in a block's header. ``stored`` includes the header."""

    stored: int
    unpacked: int


def read_header(stored: memoryview) -> Block:
    sizes = int.from_bytes(stored[3:HEADER_BYTES], "little")
    return Block(HEADER_BYTES + (sizes & MAX_BLOCK_BYTES), sizes >> 24)


def decompress(stored: memoryview, spare: np.ndarray) -> np.ndarray:
    """The unpacked bytes, as many as ``spare`` has. They are in it, unless that costs a copy."""
    if stored[:2] == b"ZL" and read_header(stored) == (len(stored), len(spare)):
        unpacked = deflate.zlib_decompress(stored[HEADER_BYTES:], len(spare))
        return np.frombuffer(unpacked, np.uint8, len(spare))
    decompress_into(stored, spare.data)
    return spare


def decompress_into(stored: memoryview, out: memoryview) -> None:
    """Unpack the blocks in ``stored``, which must fill ``out`` exactly."""
    while out:
        block = read_header(stored)
        if not 0 < block.unpacked <= len(out) or block.stored > len(stored):
            raise ValueError("a compressed block has impossible sizes")
        codec = _CODECS.get(stored[:2].tobytes())
        if codec is None:
            raise ValueError("a block names no known compression")
        if codec(stored[HEADER_BYTES : block.stored], out[: block.unpacked]) != block.unpacked:
            raise ValueError("a compressed block ends early")
        stored, out = stored[block.stored :], out[block.unpacked :]


def _zlib(stored: memoryview, out: memoryview) -> int:
    unpacked = deflate.zlib_decompress(stored, len(out))
    out[: len(unpacked)] = unpacked
    return len(unpacked)


def _zstd(stored: memoryview, out: memoryview) -> int:
    if not hasattr(_contexts, "zstd"):
        _contexts.zstd = zstandard.ZstdDecompressor()
    return _contexts.zstd.stream_reader(stored).readinto(out)


def _lz4(stored: memoryview, out: memoryview) -> int:
    checksum, data = int.from_bytes(stored[:8], "big"), stored[8:]
    if xxhash.xxh64_intdigest(data) != checksum:
        raise ValueError("a compressed block fails its checksum")
    return cramjam.lz4.decompress_block_into(data, out, output_len=len(out))


_CODECS = {b"ZL": _zlib, b"ZS": _zstd, b"L4": _lz4, b"XZ": cramjam.xz.decompress_into}
