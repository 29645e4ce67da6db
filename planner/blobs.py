"""Evidence is stored compressed: replies repeat themselves a great deal."""

import threading

import zstandard


class Compressors(threading.local):
    """One for each thread, since making one costs more than packing a small reply."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor()


_mine = Compressors()


def pack(data: bytes) -> bytes:
    return _mine.compressor.compress(data)


def unpack(blob: bytes | memoryview | None) -> bytes:
    return zstandard.decompress(blob) if blob else b""
