"""A candidate as selection sees it."""

import json
import re
import time
from dataclasses import dataclass, field
from functools import cached_property

from planner.problems import refuse
from planner.selection.json_text import Parsed, parse
from planner.values import Json, digest, dumps

SELECTION_SECONDS = 30
# Chinese and Japanese are written without spaces, so each character stands for a word.
UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
ASCII_WORD = re.compile(r"\w+", re.ASCII)


@dataclass(frozen=True)
class Entry:
    index: int
    text: str = ""
    tool_calls: list[Json] = field(default_factory=list)
    # Why it cannot win whatever the checks say: cut off, failed, unreadable. Empty if it finished.
    defect: str = ""
    undrawn: bool = False
    mean_logprob: float | None = None
    # What the logprobs cover. Means over different spans are not comparable.
    scored_span: str = ""
    beam_score: float | None = None
    # A run's entries are made together, when its selection starts.
    began: float = field(default_factory=time.monotonic, compare=False)

    def require_time(self) -> None:
        """Called between steps that are each short, since a thread cannot be stopped from outside."""
        if time.monotonic() - self.began > SELECTION_SECONDS:
            raise refuse("selection-too-slow", f"Selection took more than {SELECTION_SECONDS} s and was given up.")

    @cached_property
    def json(self) -> Parsed:
        return parse(self.text)

    @cached_property
    def calls(self) -> list[tuple[str, str]]:
        return [(call["function"]["name"], call["function"]["arguments"]) for call in self.tool_calls]

    @cached_property
    def digest(self) -> str:
        """Of what was said, never of where it stood. Call ids are random, so they are left out."""
        return digest(self.text.encode() + (dumps(self.calls) if self.calls else b""))

    @cached_property
    def structure(self) -> object | None:
        """The answer as a JSON object or array, where it is one."""
        if self.calls:
            calls = [
                {"name": name, "arguments": parse(arguments).value_or(arguments)} for name, arguments in self.calls
            ]
            return {"text": self.text.strip(), "calls": calls} if self.text.strip() else calls
        return self.json.value if isinstance(self.json.value, dict | list) else None

    @cached_property
    def answer(self) -> str:
        """Equal for entries that differ only in outer white space or JSON layout."""
        if self.structure is None:
            return digest(self.text.strip())
        return digest(canonical(self.structure))


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def words(text: str) -> list[str]:
    return (ASCII_WORD if text.isascii() else WORD).findall(text.casefold())
