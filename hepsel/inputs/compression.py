"""ROOT's compressed blocks, through the fastest bindings that let other threads run."""

from collections.abc import Callable, Sized
from typing import NamedTuple

import imagecodecs
import xxhash

HEADER_BYTES = 9
MAX_BLOCK_BYTES = 0xFFFFFF


class Block(NamedTuple):
    """The sizes in a block's header. ``stored`` includes the header."""

    stored: int
    unpacked: int


def read_header(stored: memoryview) -> Block:
    sizes = int.from_bytes(stored[3:HEADER_BYTES], "little")
    return Block(HEADER_BYTES + (sizes & MAX_BLOCK_BYTES), sizes >> 24)


def decompress_into(stored: memoryview, out: memoryview) -> None:
    """Unpack the blocks in ``stored``, which must fill ``out`` exactly."""
    while out:
        block = read_header(stored)
        if not 0 < block.unpacked <= len(out) or block.stored > len(stored):
            raise ValueError("a compressed block has impossible sizes")
        codec = _CODECS.get(stored[:2].tobytes())
        if codec is None:
            raise ValueError("a block names no known compression")
        unpacked = codec(stored[HEADER_BYTES : block.stored], out=out[: block.unpacked])
        if len(unpacked) != block.unpacked:
            raise ValueError("a compressed block ends early")
        stored, out = stored[block.stored :], out[block.unpacked :]


def _lz4(stored: memoryview, out: memoryview) -> Sized:
    checksum, data = int.from_bytes(stored[:8], "big"), stored[8:]
    if xxhash.xxh64_intdigest(data) != checksum:
        raise ValueError("a compressed block fails its checksum")
    return imagecodecs.lz4_decode(data, out=out)


_CODECS: dict[bytes, Callable[..., Sized]] = {
    b"ZL": imagecodecs.deflate_decode,
    b"ZS": imagecodecs.zstd_decode,
    b"L4": _lz4,
    b"XZ": imagecodecs.lzma_decode,
}
