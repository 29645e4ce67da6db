import time
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Protocol

from planner.problems import refuse
from planner.selection.checks.base import Check, Finding
from planner.selection.entry import Entry
from planner.values import Json

SELECTION_SECONDS = 30


@dataclass(frozen=True)
class Context:
    tools: list[Json] = field(default_factory=list)
    # None until a judge has answered in full.
    judge_reply: str | None = None
    # The judge did answer, but about other candidates than these.
    judge_outdated: bool = False
    began: float = field(default_factory=time.monotonic)

    def require_time(self) -> None:
        """Called between steps that are each short, since a thread cannot be stopped from outside."""
        if time.monotonic() - self.began > SELECTION_SECONDS:
            raise refuse("selection-too-slow", f"Selection took more than {SELECTION_SECONDS} s and was given up.")

    def inspect(self, check: Check, entry: Entry) -> Finding:
        self.require_time()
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
