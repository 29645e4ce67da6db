"""Policies that do not rank."""

from planner.selection.entry import Entry
from planner.selection.rankers.base import Context, Declined, Score
from planner.values import plural


class Manual:
    caveat = ""

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        raise Declined(f"{plural(len(entries), 'candidate')} passed, and the plan leaves the choice to a person.")


class IndexZero:
    """Takes the only candidate there is. The guard refuses it with more than one."""

    caveat = ""

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        if len(entries) > 1:
            raise Declined("An index is not a rank, and more than one candidate passed.")
        return [Score(1, "has no other to be compared with")]
