"""Text that is safe to store: whole characters, no NUL, no secrets."""

import json
import math
import re
from typing import Any
from urllib.parse import quote

UNSTORABLE = re.compile("[\0\ud800-\udfff]")
MASK = "[secret]"


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def strict(value: Any, depth: int = 16) -> Any:
    """A provider's JSON in a form that every database and reader accepts."""
    if isinstance(value, dict):
        return {storable(key): strict(item, depth - 1) for key, item in value.items()} if depth else None
    if isinstance(value, list | tuple):
        return [strict(item, depth - 1) for item in value] if depth else None
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return storable(value) if isinstance(value, str) else value


class Strand:
    """One field of one candidate, arriving in pieces."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.substituted = False
        self._half = self._withheld = ""
        self._told = 0

    def add(self, text: str) -> None:
        if self._half or (not text.isprintable() and UNSTORABLE.search(text)):
            text, self._half = self._half + text, ""
            # A surrogate pair can be split between two deltas.
            if "\ud800" <= text[-1:] <= "\udbff":
                text, self._half = text[:-1], text[-1]
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            text, substitutions = UNSTORABLE.subn("\ufffd", text)
            self.substituted |= bool(substitutions)
        self.parts.append(text)

    def fresh(self, masker: "Masker") -> str:
        """What has arrived since the last call, less an end that may be the start of a secret."""
        start, self._told = self._told, len(self.parts)
        text = masker.output(self._withheld + "".join(self.parts[start:]))
        shown = masker.safe_length(text)
        self._withheld = text[shown:]
        return text[:shown]

    def close(self) -> str:
        if self._half:
            self._half, self.substituted = "", True
            self.parts.append("\ufffd")
        return "".join(self.parts)


class Masker:
    def __init__(self, secrets: list[str]) -> None:
        self._all = _spellings(secrets)
        # Servers without a key are often given "none" or "anything", which a model may also say.
        self._unmistakable = _spellings([one for one in secrets if len(one) >= (16 if one.isalpha() else 8)])

    def error(self, text: str) -> str:
        return _masked(text, self._all)

    def output(self, text: str) -> str:
        return _masked(text, self._unmistakable)

    def safe_length(self, text: str) -> int:
        for at in range(max(len(text) - len(self._unmistakable[0]), 0), len(text)) if self._unmistakable else ():
            if any(spelling.startswith(text[at:]) for spelling in self._unmistakable):
                return at
        return len(text)

    def raw(self, data: bytes, failed: bool) -> bytes:
        for spelling in self._all if failed else self._unmistakable:
            data = data.replace(spelling.encode(), MASK.encode())
        return data


def _spellings(secrets: list[str]) -> list[str]:
    found = set()
    # Masking one to three letters wherever they stand would only spoil the evidence.
    for secret in (secret for secret in secrets if len(secret) >= 4):
        escaped = json.dumps(secret)[1:-1]
        found |= {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe="")}
    return sorted(found, key=len, reverse=True)


def _masked(text: str, spellings: list[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, MASK)
    return text
