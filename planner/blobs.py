"""Evidence is stored compressed: replies repeat themselves a great deal."""

import zstandard


def pack(data: bytes) -> bytes:
    return zstandard.compress(data)


def unpack(blob: bytes | memoryview | None) -> bytes:
    return zstandard.decompress(blob) if blob else b""
