"""JSON as models write it: perhaps in a fence, and with a place in the text for every field."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from planner.values import MAX_NESTING, too_deep

Path = tuple[str | int, ...]
Span = tuple[int, int]
FENCE = re.compile(r"^[ \t]*```[ \t]*([\w+-]*)[ \t]*\r?$", re.MULTILINE)
TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:]+')


@dataclass(frozen=True)
class Parsed:
    value: Any = None
    # Where in the whole text the JSON stands.
    source: str = ""
    offset: int = 0
    fenced: bool = False
    error: str = ""
    error_at: int = 0

    def value_or(self, fallback: object) -> object:
        return fallback if self.error else self.value

    def spans(self) -> dict[Path, Span]:
        """Where each value stands in the whole text."""
        found: dict[Path, Span] = {}
        open_: list[tuple[Path, int]] = []
        keys: list[str | int | None] = []
        for match in () if self.error else TOKEN.finditer(self.source):
            token, start, end = match[0], match.start() + self.offset, match.end() + self.offset
            here = (*open_[-1][0], keys[-1]) if open_ and keys[-1] is not None else ()
            if token in "{[":
                open_.append((here, start))
                keys.append(0 if token == "[" else None)
            elif token in "}]":
                path, opened = open_.pop()
                keys.pop()
                found[path] = (opened, end)
            elif token == ",":
                keys[-1] = keys[-1] + 1 if isinstance(keys[-1], int) else None
            elif open_ and keys[-1] is None:
                keys[-1] = json.loads(token)
            elif token != ":":
                found[here] = (start, end)
        return found


def parse(text: str) -> Parsed:
    """Read the text as JSON, or else its one fenced block."""
    whole = _read(text, 0, fenced=False)
    if whole.error and "```" in text:
        fences = list(FENCE.finditer(text))
        if len(fences) == 2 and fences[0][1].lower() in ("", "json"):
            return _read(text[fences[0].end() : fences[1].start()], fences[0].end(), fenced=True)
    return whole


def _read(source: str, offset: int, fenced: bool) -> Parsed:
    deep = f"it is nested more than {MAX_NESTING} deep"
    try:
        value = json.loads(source)
        if too_deep(value):
            return Parsed(error=deep, error_at=offset)
        # Python reads NaN, 1e999 and half a surrogate pair, which are not JSON that others can use.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as fault:
        return Parsed(error=fault.msg[0].lower() + fault.msg[1:].removesuffix(" at"), error_at=offset + fault.pos)
    except RecursionError:
        return Parsed(error=deep, error_at=offset)
    except ValueError:
        return Parsed(error="it holds a number or an escape that JSON does not allow", error_at=offset)
    return Parsed(value, source, offset, fenced)


def leaves(value: object, path: Path = ()) -> Iterator[tuple[Path, object]]:
    if value and isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(child, (*path, key))
    else:
        yield path, value


def dotted(path: Path) -> str:
    return ".".join(map(str, path)) or "the top level"
