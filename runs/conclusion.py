"""What follows when a run has nothing in flight: another wave, the judge, or selection and its final status.

A case is read in one transaction, decided outside any, and applied in another if the run has not changed since.
"""

import logging
from dataclasses import dataclass, field
from functools import partial

import msgspec
from django.db import transaction
from django.utils import timezone

from planner.contracts.failures import Failure
from planner.db import load_all, save_all, turn
from planner.guard.resolve import judge_plan
from planner.plan import Plan
from planner.selection.entry import Entry
from planner.selection.policy import Policy
from planner.selection.rankers.base import Context
from planner.selection.rankers.judge import labelled
from planner.selection.select import Choice, Verdict, can_stop, screen, select
from planner.values import Json, dumps
from runs.batches.scoring import ROW_FIELDS, Graded, enter
from runs.books import Books, open_books
from runs.dispatch import dispatch
from runs.models import Attempt, Batch, Candidate, Decision, Outcome, Row, Run, Status
from runs.models.attempts import EVIDENCE
from runs.models.runs import Result
from runs.probing.findings import advance

log = logging.getLogger(__name__)
UNDRAWN = Failure("unsent", "undrawn", "Not drawn: the run stopped early.")
UNJUDGED = Failure("unsent", "undrawn", "The judge was not asked: there was nothing new to compare.")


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

    def entries(self) -> list[Entry]:
        stored = {candidate.index: candidate.entry(self.run.plan.prefill) for candidate in self.candidates}
        return [stored.get(index) or Entry(index, undrawn=True) for index in range(self.run.count)]


@dataclass
class Step:
    case: Case
    # Attempts to make due, with the plan of a judge among them.
    call: dict[int, Plan | None] = field(default_factory=dict)
    choice: Choice | None = None
    trials: dict[int, Choice] = field(default_factory=dict)
    graded: Graded | None = None


def read(run_ids: list[int]) -> list[Case]:
    cases = {run.pk: Case(run, []) for run in load_all(Run, "id", run_ids)}
    for candidate in load_all(Candidate, "run_id", cases, ("reasoning", "notes", "tokens", "alternatives")):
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
    in_batches = [case for case in cases.values() if case.run.batch_id and not case.run.erased_at]
    if sharing := [
        case.run.pk for case in in_batches if case.run.reserved_money and case.run.frozen_plan["strategy"] != "repeated"
    ]:
        for pk, tokens in Attempt.objects.filter(run__in=sharing, judging=None, replaces=None).values_list(
            "run", "input_tokens"
        ):
            cases[pk].shared_input += tokens or 0
    if batches := {
        one.pk: one for one in load_all(Batch, "id", {case.run.batch_id for case in in_batches}) if one.policy
    }:
        rows = Row.objects.in_bulk([case.run.row_id for case in in_batches])
        for case in in_batches:
            if batch := batches.get(case.run.batch_id or 0):
                case.new_policy = batch.plan_for(rows[case.run.row_id]).selection
    return [cases[pk] for pk in run_ids]


def decide(case: Case) -> Step:
    """Needs no database, and may take a while."""
    if case.run.erased_at:
        return Step(case)
    try:
        step = _next_step(case) if case.run.live else Step(case)
        if case.run.reselect and not case.run.live:
            step.choice = choose(case, case.policy)
        step.graded = Graded.of(case.run, case.entries(), case.judges, case.shared_input) if case.run.batch_id else None
        for trial in case.trials:
            step.trials[trial.pk] = choose(case, Policy.model_validate(trial.policy), trial.pk)
    except Exception:
        log.exception("Selection failed on run %s", case.run.pk)
        return failed(case, "Selection failed on a fault in Lineup, which is in its log.")
    return step


def failed(case: Case, why: str) -> Step:
    verdicts = [Verdict(index, "unchecked", "Not checked.") for index in range(case.run.count)]
    choice = Choice(None, f"{why} The candidates are kept; try another policy or choose one yourself.", verdicts)
    return Step(
        case,
        choice=choice if case.run.live or case.run.reselect else None,
        trials={trial.pk: choice for trial in case.trials},
    )


def choose(case: Case, policy: Policy, trial: int | None = None) -> Choice:
    entries, context = case.entries(), Context(case.run.plan.tools or [])
    if judge := policy.active_judge:
        asked = judge.messages(case.run.plan.conversation, screen(policy, entries, context)[1])
        outdated = any(one.judging.get("reply") and one.judging.get("trial") == trial for one in case.judges)
        context = Context(context.tools, _verdict(case, asked, trial), outdated)
    return select(policy, entries, context)


def _verdict(case: Case, asked: list[Json], trial: int | None) -> str | None:
    """A verdict counts only if it was given on these very answers."""
    replies = (
        judge.judging.get("reply")
        for judge in reversed(case.judges)
        if judge.judging.get("trial") == trial and judge.judging.get("plan", {}).get("messages") == asked
    )
    return next(filter(None, replies), None)


def question(case: Case, policy: Policy, judge: Attempt) -> Plan | None:
    """What to ask the judge, if there is anything to ask."""
    plan = case.run.plan
    _, survivors = screen(policy, case.entries(), Context(plan.tools or []))
    if not policy.active_judge or len(labelled(survivors)) < 2:
        return None
    return judge_plan(policy.active_judge, judge.spec, policy.active_judge.messages(plan.conversation, survivors))


def _next_step(case: Case) -> Step:
    plan = case.run.plan
    policy = case.policy
    if case.waiting and policy.stop_early:
        _, survivors = screen(policy, case.entries(), Context(plan.tools or []))
        if not can_stop(policy, survivors, len(case.waiting)):
            return Step(case, call=dict.fromkeys(attempt.pk for attempt in case.waiting[: policy.stop_early.wave]))
    for judge in case.judges:
        if (
            judge.outcome == Outcome.PENDING
            and (asked := question(case, policy, judge))
            and not _verdict(case, asked.conversation, None)
        ):
            return Step(case, call={judge.pk: asked})
    return Step(case, choice=choose(case, policy))


def apply(steps: list[Step]) -> None:
    finished = []
    with open_books() as books:
        current = dict(Run.objects.filter(pk__in=[step.case.run.pk for step in steps]).values_list("pk", "revision"))
        steps = [step for step in steps if current.pop(step.case.run.pk, None) == step.case.run.revision]
        rows = {row.pk: row for row in load_all(Row, "id", {step.case.run.row_id for step in steps}, ("cells",))}
        for step in steps:
            run = books.runs[step.case.run.pk] = step.case.run
            run.due_at = None
            _call(books, step)
            for trial, choice in step.trials.items():
                Decision.objects.filter(pk=trial).update(choice=plain(choice))
            # A row waits for its latest draw, or, while its batch is selected again, for the run that it shows.
            row = rows.get(run.row_id or 0)
            awaited = (
                row
                and row.state == Row.State.DRAWING
                and (row.run_id == run.pk if run.reselect else run.selection is None)
            )
            if step.choice:
                _finish(books, step.case, step.choice)
                finished.append(run)
            if row and run.batch_id and not run.live and not run.erased_at:
                enter(books.batch(run.batch_id), row, run, step.graded, finishing=bool(awaited and step.choice))
        books.settled |= books.runs.keys()
    save_all(finished, ["result", "chosen", "selection", "policy", "reselect", "indexed"])
    save_all(list(rows.values()), ROW_FIELDS)
    if probes := {run.probe_id for run in finished if run.probe_id}:
        advance(probes)


def conclude(run_ids: list[int]) -> None:
    """All three steps in this thread, for a page that has just ended a run's last attempts."""
    if run_ids:
        with turn():
            cases = read(run_ids)
        steps = [decide(case) for case in cases if case.run.due_at]
        with turn():
            apply(steps)


def plain(choice: Choice) -> Json:
    return msgspec.to_builtins(choice)


def _call(books: Books, step: Step) -> None:
    for attempt in books.attempts(step.call):
        attempt.due_at = timezone.now()
        if asked := step.call[attempt.pk]:
            attempt.judging = attempt.judging | {"plan": asked.plain()}
        transaction.on_commit(partial(dispatch, attempt.queue))


def _finish(books: Books, case: Case, choice: Choice) -> None:
    run, candidates = case.run, list(case.candidates)
    if run.live and (case.waiting or case.judges):
        for attempt in books.pending(run):
            candidates += books.end_without_reply(attempt, UNJUDGED if attempt.judging else UNDRAWN, "undrawn")
    if run.selection and dumps(run.selection) != dumps(choice):
        earlier = Decision(
            run=run, kind=Decision.Kind.EARLIER, policy=run.policy or run.frozen_plan["selection"], choice=run.selection
        )
        books.decisions.append(earlier)
    record_choice(run, choice)
    run.policy = case.new_policy and case.new_policy.plain()
    run.reselect = False
    if not run.live:
        return
    # A later replacement does not make the run have taken longer.
    run.finished_at, run.indexed = run.finished_at or timezone.now(), False
    if all(candidate.complete for candidate in candidates):
        run.status = Status.COMPLETE
    elif run.cancelled_at:
        run.status = Status.CANCELLED
    elif any(candidate.state in ("finished", "truncated", "unended", "doubtful") for candidate in candidates):
        run.status = Status.PARTIAL
    else:
        run.status = Status.FAILED


def record_choice(run: Run, choice: Choice) -> None:
    run.selection = plain(choice)
    if not run.overridden:
        undecided = any(verdict.verdict in ("passed", "unchecked") for verdict in choice.verdicts)
        run.chosen = choice.index
        run.result = Result.SELECTED if choice.index is not None else Result.UNDECIDED if undecided else Result.NONE
