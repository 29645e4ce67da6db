"""What each finished run adds to its batch's figures."""

from collections import Counter
from dataclasses import dataclass

from planner.route import Usage
from planner.selection.entry import Entry
from planner.values import Json
from runs.models import Attempt, Batch, Row, Run, Status
from runs.models.runs import Result

ROW_FIELDS = ("state", "run", "sampled", "no_winner", "disagreement", "failure", "figures", "sample_figures")


@dataclass(frozen=True)
class Graded:
    # The candidates that gave the expected answer, if there is one. Selection never sees this.
    right: frozenset[int] | None
    # What the run would have cost with any number of candidates.
    fixed_tokens: int
    fixed_cost: int

    @classmethod
    def of(cls, run: Run, entries: list[Entry], judges: list[Attempt], input_tokens: int) -> "Graded":
        expected = run.plan.expected
        right = (
            frozenset(one.index for one in entries if not one.defect and expected.inspect(one, []).passed)
            if expected
            else None
        )
        once = run.spec.cost(Usage(input_tokens, 0)) or 0
        return cls(
            right, sum(judge.used for judge in judges), min(once + sum(judge.cost for judge in judges), run.cost)
        )


def enter(batch: Batch, row: Row, run: Run, graded: Graded | None, finishing: bool) -> None:
    """`finishing`: this is the run that the row was waiting for, and not an old one that changed."""
    before = _total(row)
    answered = run.status in (Status.COMPLETE, Status.PARTIAL) or run.chosen is not None
    # A redraw that drew nothing must not hide what the row already had.
    if run.pk > (row.run_id or 0) and (answered or not (row.figures or {}).get("answered")):
        row.run_id = run.pk
    if row.run_id == run.pk:
        row.no_winner, row.failure = run.chosen is None, run.status != Status.COMPLETE
        row.disagreement = run.selection["answers"] > 1
        reasons = Counter(f"reason {verdict['failed']}" for verdict in run.selection["verdicts"] if verdict["failed"])
        flags = {
            "winner": not row.no_winner,
            "disagreement": row.disagreement,
            "failure": row.failure,
            "answered": answered,
            "passing": run.result != Result.NONE,
        }
        row.figures = {
            name: 1 for name, value in (flags | {"drawn": True, "complete": not row.failure}).items() if value
        } | reasons
    if run.status == Status.COMPLETE and row.sampled_id in (None, run.pk):
        row.sampled_id, row.sample_figures = run.pk, _sample(run, graded)
    if finishing:
        row.state = Row.State.DONE
        batch.left -= 1
    total = Counter(batch.figures)
    total.update(_total(row))
    total.subtract(before)
    batch.figures = dict(+total)
    batch.finish_if_done()


def _total(row: Row) -> Counter[str]:
    return Counter((row.figures or {}) | (row.sample_figures or {}))


def _sample(run: Run, graded: Graded | None) -> Json:
    verdicts = [verdict["verdict"] for verdict in run.selection["verdicts"] if verdict["verdict"] != "undrawn"]
    passed = sum(verdict in ("passed", "selected") for verdict in verdicts)
    figures = {f"passed {passed} {len(verdicts)}": 1, "tokens": run.used, "cost": run.cost}
    if graded:
        figures |= {"fixed tokens": graded.fixed_tokens, "fixed cost": graded.fixed_cost}
    if graded and graded.right is not None:
        figures |= {
            f"right {len(graded.right)} {len(verdicts)}": 1,
            "selection right": int(run.selection["index"] in graded.right),
        }
    return figures
