from dataclasses import dataclass, field
from fractions import Fraction
from typing import Protocol

from planner.selection.checks.base import Check, Finding
from planner.selection.entry import Entry
from planner.values import Json


@dataclass(frozen=True)
class Context:
    tools: list[Json] = field(default_factory=list)
    # None until a judge has answered in full.
    judge_reply: str | None = None
    # The judge did answer, but about other candidates than these.
    judge_outdated: bool = False

    def inspect(self, check: Check, entry: Entry) -> Finding:
        entry.require_time()
        return check.inspect(entry, self.tools)


@dataclass(frozen=True)
class Score:
    # Exact, so that a tie is a tie in whatever order the sums were made. None cannot win.
    value: Fraction | float | None
    # The figure in words: "met 3 of 4 rubric points".
    phrase: str
    # Entries with the same answer do not tie with each other. By default it is their text.
    answer: str | None = None
    findings: list[Finding] = field(default_factory=list)


class Declined(Exception):
    """The ranker has no honest way to choose."""


class Ranker(Protocol):
    @property
    def caveat(self) -> str: ...

    def scores(self, entries: list[Entry], context: Context) -> list[Score]: ...
