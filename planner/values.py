"""What every immutable value shares: strict parsing, JSON in and out, and small phrases."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]
MAX_NESTING = 64
DECODE = msgspec.json.Decoder().decode


class Value(BaseModel):
    # Strict, because a count of "4" or true is a mistake to report, not one to repair.
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    def plain(self) -> Json:
        return self.model_dump(exclude_none=True)


@dataclass(frozen=True)
class When:
    """Marks a setting that matters only while another has a certain value: "name=value"."""

    condition: str


def loads(data: bytes | str) -> Any:
    """Parse JSON quickly, and still read the `-Infinity`, lone surrogates and bad bytes that engines send."""
    try:
        return DECODE(data)
    except (ValueError, RecursionError):
        try:
            return json.loads(data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))
        except RecursionError:
            raise ValueError("nested too deeply") from None


def dumps(value: Any) -> bytes:
    return msgspec.json.encode(value)


def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return False
    return True


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()


def whole(text: str | None, default: int = 0) -> int:
    """An id or a position from an address or a hidden input, where anything else counts as absent."""
    return int(text) if text and text.isdecimal() and len(text) < 19 else default


def plural(count: int, noun: str, many: str = "") -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def listing(items: list[Any], joint: str = "and") -> str:
    words = [str(item) for item in items]
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else "".join(words)


def excerpt(text: str, limit: int = 60) -> str:
    flat = " ".join(text[: limit * 4].split())
    return flat if len(flat) <= limit else flat[: limit - 1].rstrip() + "…"
