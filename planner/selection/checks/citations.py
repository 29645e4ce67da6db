"""Citations must be present, and all of them from the given sources."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from planner.selection.checks.base import Check, Finding, failed_at
from planner.selection.entry import UNSPACED, Entry
from planner.selection.json_text import Span
from planner.values import Json, excerpt, plural

MARKER = re.compile(r"\[\^?(\d{1,4}(?:\s?[,;–-]\s?\d{1,4})*+)\]")
URL = re.compile(rf"https?://[^\s<>\"`\]，。；！？）、{UNSPACED}]+", re.IGNORECASE)
LONGEST_RANGE = 25
CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


class Citations(Check):
    label = "Cite only given sources"
    type: Literal["citations"] = "citations"
    allowed: list[str] = Field(
        min_length=1,
        max_length=5000,
        title="Allowed markers and URLs, one a line",
        description="[1]\nhttps://example.com/a",
    )

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        allowed = {
            name for source in self.allowed for name, _ in _cited(f"[{source}]" if source.isdecimal() else source)
        }
        # `items[0]` in code cites nothing.
        cited = set()
        for name, span in _cited(CODE.sub(lambda code: " " * len(code[0]), entry.text)):
            cited.add(name)
            if name not in allowed:
                return failed_at(entry.text, span, f"cites {excerpt(name, 80)}, which is not in the list")
        return Finding(bool(cited), f"cites {plural(len(cited), 'listed source')}" if cited else "cites nothing")


def _cited(text: str) -> Iterator[tuple[str, Span]]:
    for marker in MARKER.finditer(text):
        for part in re.split("[,;]", marker[1]):
            ends = [int(number) for number in re.split("[–-]", part)]
            # [1990-2020] is no list of sources, but its ends are still not among them.
            for number in range(min(ends), max(ends) + 1) if max(ends) - min(ends) <= LONGEST_RANGE else ends:
                yield f"[{number}]", marker.span()
    for match in URL.finditer(text):
        url = match[0].rstrip(".,;:!?'*_")
        # A closing bracket belongs to the sentence unless the address opened it.
        if url.count(")") > url.count("("):
            url = url[: url.rindex(")")].rstrip(".,;:!?")
        scheme, _, rest = url.partition("#")[0].partition("://")
        host, slash, path = rest.partition("/")
        yield f"{scheme}://{host}".lower() + (slash + path).rstrip("/"), (match.start(), match.start() + len(url))
