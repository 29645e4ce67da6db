"""All that the next step of a run depends on, read in one go."""

from dataclasses import dataclass, field
from functools import cached_property

from planner.db import load_all
from planner.selection.entry import Entry
from planner.selection.policy import Policy
from planner.selection.rankers.base import Context
from runs.models import Attempt, Batch, Candidate, Decision, Outcome, Row, Run
from runs.models.attempts import EVIDENCE
from runs.models.runs import PROBABILITIES


@dataclass
class Case:
    run: Run
    candidates: list[Candidate]
    # Later waves that have not been called, and every judge.
    waiting: list[Attempt] = field(default_factory=list)
    judges: list[Attempt] = field(default_factory=list)
    trials: list[Decision] = field(default_factory=list)
    # Set where its batch has been selected again.
    new_policy: Policy | None = None
    # Input tokens of a request that carried several candidates.
    shared_input: int = 0

    @property
    def policy(self) -> Policy:
        return self.new_policy or self.run.plan.selection

    @property
    def context(self) -> Context:
        return Context(self.run.plan.tools or [])

    @cached_property
    def entries(self) -> list[Entry]:
        stored = {candidate.index: candidate.entry(self.run.plan.prefill) for candidate in self.candidates}
        return [stored.get(index) or Entry(index, undrawn=True) for index in range(self.run.count)]


def read(run_ids: list[int]) -> list[Case]:
    cases = {run.pk: Case(run, []) for run in load_all(Run, "id", run_ids)}
    for candidate in load_all(Candidate, "run_id", cases, ("reasoning", "notes", *PROBABILITIES)):
        cases[candidate.run_id].candidates.append(candidate)
    others = Attempt.objects.filter(run__in=cases).exclude(judging=None, due_at__isnull=False).ids()
    for attempt in sorted(load_all(Attempt, "id", others, EVIDENCE), key=lambda attempt: attempt.pk):
        case = cases[attempt.run_id]
        if attempt.judging:
            case.judges.append(attempt)
        elif attempt.outcome == Outcome.PENDING:
            case.waiting.append(attempt)
    if judged := [pk for pk, case in cases.items() if case.judges]:
        for trial in Decision.objects.filter(run__in=judged, choice=None):
            case = cases[trial.run_id]
            if not any(judge.open and judge.judging.get("trial") == trial.pk for judge in case.judges):
                case.trials.append(trial)
    _read_batches({pk: case for pk, case in cases.items() if case.run.batch_id and not case.run.erased_at})
    return [cases[pk] for pk in run_ids]


def _read_batches(cases: dict[int, Case]) -> None:
    runs = [case.run for case in cases.values()]
    if sharing := [run.pk for run in runs if run.reserved_money and run.frozen_plan["strategy"] != "repeated"]:
        draws = Attempt.objects.filter(run__in=sharing, judging=None, replaces=None)
        for pk, tokens in draws.values_list("run", "input_tokens"):
            cases[pk].shared_input += tokens or 0
    for batch in load_all(Batch, "id", {run.batch_id for run in runs}):
        mine = [run for run in runs if run.batch_id == batch.pk and batch.policy]
        rows = {row.pk: row for row in load_all(Row, "id", {run.row_id for run in mine})}
        for run in mine:
            cases[run.pk].new_policy = batch.plan_for(rows[run.row_id or 0]).selection
