"""A majority on the answer taken from each text."""

from collections import Counter
from typing import ClassVar

from planner.selection.answers import Extraction, normal
from planner.selection.entry import Entry
from planner.selection.rankers.base import Context, Declined, Score
from planner.values import excerpt, plural


class Vote(Extraction):
    caveat: ClassVar[str] = ""

    def ballots(self, entries: list[Entry]) -> list[str | None]:
        return [found[0] if (found := self.find(entry)) else None for entry in entries]

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        ballots = self.ballots(entries)
        votes = _tally(ballots)
        if not votes:
            raise Declined(f"No candidate has a {self.sought} to vote with.")
        scores = []
        for ballot in ballots:
            if ballot is None:
                scores.append(Score(None, f"has no {self.sought}"))
                continue
            answer = normal(ballot)
            phrase = f"answers “{excerpt(ballot, 40)}” with {votes[answer]} of {plural(votes.total(), 'vote')}"
            scores.append(Score(votes[answer], phrase, answer))
        return scores

    def settled(self, entries: list[Entry], undrawn: int) -> bool:
        """Whether the leader stays alone in front even if every undrawn vote goes to the runner-up."""
        first, second, *_ = [count for _, count in _tally(self.ballots(entries)).most_common(2)] + [0, 0]
        return first > second + undrawn


def _tally(ballots: list[str | None]) -> Counter[str]:
    return Counter(normal(ballot) for ballot in ballots if ballot is not None)
