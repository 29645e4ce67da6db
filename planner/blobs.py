"""Evidence is stored compressed: replies repeat themselves a great deal."""

import bz2
import threading

import zstandard

LARGE = 2**20


class Compressors(threading.local):
    """One for each thread, since making one costs more than packing a small reply."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor()
        self.decompressor = zstandard.ZstdDecompressor()


_mine = Compressors()


def pack(data: bytes) -> bytes:
    return _mine.compressor.compress(data)


def pack_tightly(data: bytes) -> bytes:
    """Large replies are mostly probabilities, on which bzip2 is a third smaller and twenty times slower."""
    return bz2.compress(data) if len(data) > LARGE else pack(data)


def unpack(blob: bytes | memoryview | None) -> bytes:
    if not blob:
        return b""
    return bz2.decompress(blob) if blob[:3] == b"BZh" else _mine.decompressor.decompress(blob)
