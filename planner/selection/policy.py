"""How a plan chooses: the checks that every candidate must pass, then a ranker."""

from typing import Literal

from pydantic import Field

from planner.selection.checks import AnyCheck
from planner.selection.rankers.base import Ranker
from planner.selection.rankers.consensus import Consensus
from planner.selection.rankers.judge import Judge
from planner.selection.rankers.model_scores import BeamScore, Confidence
from planner.selection.rankers.rubric import Criterion, Rubric
from planner.selection.rankers.unranked import IndexZero, Manual
from planner.selection.rankers.vote import Vote
from planner.values import Value

RankBy = Literal["consensus", "rubric", "vote", "confidence", "beam-score", "judge", "manual", "index-zero"]


class StopEarly(Value):
    # `pass`: once one candidate passes the checks. `vote`: once the vote cannot be overturned.
    when: Literal["pass", "vote"]
    wave: int = Field(1, ge=1, le=64)


class Policy(Value):
    checks: list[AnyCheck] = Field(default_factory=list, max_length=50)
    rank_by: RankBy = "consensus"
    rubric: list[Criterion] | None = Field(None, max_length=50)
    vote: Vote | None = None
    judge: Judge | None = None
    stop_early: StopEarly | None = None

    @property
    def active_judge(self) -> Judge | None:
        return self.judge if self.rank_by == "judge" else None

    @property
    def ranker(self) -> Ranker:
        rankers: dict[RankBy, Ranker | None] = {
            "consensus": Consensus(),
            "rubric": Rubric(self.rubric or []),
            "vote": self.vote or Vote(),
            "confidence": Confidence(),
            "beam-score": BeamScore(),
            "judge": self.judge,
            "index-zero": IndexZero(),
        }
        return rankers.get(self.rank_by) or Manual()
