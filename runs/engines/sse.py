"""Server-sent events, from raw bytes.

Only CR, LF and CRLF end a line: splitting decoded text would also cut at U+2028 inside a JSON string.
"""

from collections.abc import Iterator

# Its data, and whether it is marked as an error.
Event = tuple[bytes, bool]


class Splitter:
    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._is_error = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if not chunk:
            return
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = b"" if chunk.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        for line in lines:
            if not line:
                if self._data:
                    yield b"\n".join(self._data).strip(), self._is_error
                self._data, self._is_error = [], False
                continue
            name, _, value = line.partition(b":")
            if name in (b"data", b"\xef\xbb\xbfdata"):
                self._data.append(value)
            elif name == b"error":
                # llama.cpp has sent its errors under a field of their own.
                self._data.append(value)
                self._is_error = True
            elif name == b"event":
                self._is_error = value.strip() == b"error"

    def close(self) -> Iterator[Event]:
        """The last event, which some servers leave without its blank line."""
        return self.feed(b"\n\n\n")
