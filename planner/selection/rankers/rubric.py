"""Points for each check that a candidate meets."""

from dataclasses import dataclass
from fractions import Fraction

from pydantic import Field

from planner.selection.checks import AnyCheck
from planner.selection.entry import Entry
from planner.selection.rankers.base import Context, Score
from planner.values import Value


class Criterion(Value):
    check: AnyCheck
    weight: float = Field(1.0, gt=0, le=1000)


@dataclass
class Rubric:
    criteria: list[Criterion]
    caveat = ""

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        # Through `str`, so that 0.1 + 0.2 ties with 0.3.
        weights = [Fraction(str(criterion.weight)) for criterion in self.criteria]
        scores = []
        for entry in entries:
            findings = [context.inspect(criterion.check, entry) for criterion in self.criteria]
            points = Fraction(sum(weight for weight, found in zip(weights, findings, strict=True) if found.passed))
            phrase = f"met {float(points):g} of {float(sum(weights)):g} rubric points"
            scores.append(Score(points, phrase, findings=findings))
        return scores
