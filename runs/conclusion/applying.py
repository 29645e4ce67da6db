"""Write a step down, unless its run has changed since it was read."""

from functools import partial

import msgspec
from django.db import transaction
from django.utils import timezone

from planner.contracts.failures import Failure
from planner.db import load_all, save_all
from planner.selection.select import Choice
from planner.values import Json, dumps
from runs.batches.scoring import ROW_FIELDS, enter
from runs.books import Books, open_books
from runs.conclusion.case import Case
from runs.conclusion.deciding import Step
from runs.dispatch import dispatch
from runs.models import Decision, Row, Run, Status
from runs.models.runs import Result
from runs.probing.findings import advance

UNDRAWN = Failure("unsent", "undrawn", "Not drawn: the run stopped early.")
UNJUDGED = Failure("unsent", "undrawn", "The judge was not asked: there was nothing new to compare.")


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
    _record_choice(run, choice)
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


def _record_choice(run: Run, choice: Choice) -> None:
    run.selection = plain(choice)
    if not run.overridden:
        undecided = any(verdict.verdict in ("passed", "unchecked") for verdict in choice.verdicts)
        run.chosen = choice.index
        run.result = Result.SELECTED if choice.index is not None else Result.UNDECIDED if undecided else Result.NONE
