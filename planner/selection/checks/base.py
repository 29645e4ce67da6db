"""A check: its settings and its verdict in one class."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from planner.problems import Problem
from planner.selection.entry import Entry
from planner.selection.json_text import Span
from planner.values import Json, Value


@dataclass(frozen=True)
class Finding:
    passed: bool
    detail: str
    # The part of the text at fault.
    span: Span | None = None


class Check(Value):
    label: ClassVar[str]
    type: str

    def problems(self, path: str, tools: list[Json]) -> Iterator[Problem]:
        """What is wrong with these settings, beyond their types."""
        return iter(())

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        raise NotImplementedError

    def cause(self, entry: Entry) -> str:
        """Why it failed, in words that many candidates can share."""
        return f"Failed “{self.label}”"


def failed_at(text: str, span: Span, detail: str) -> Finding:
    line = text.count("\n", 0, span[0]) + 1
    column = span[0] - text.rfind("\n", 0, span[0])
    return Finding(False, f"{detail} (line {line}, column {column})", span)
