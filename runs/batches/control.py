"""Pause, resume, cancel, and select again."""

from dataclasses import replace
from functools import partial

from django.db import transaction
from django.db.models import F, Sum
from django.utils import timezone

from planner import allowances, placeholders
from planner.contracts import CONTRACTS
from planner.db import turn
from planner.guard import Review, review_policy
from planner.guard.batch import cell_problems, column_problems
from planner.models import User
from planner.problems import Refused, error, refuse
from planner.tables import Table
from runs import conclusion
from runs.actions import require_manager, stop
from runs.batches.admission import HOLD_FIELDS
from runs.batches.feeding import release
from runs.books import open_books
from runs.dispatch import dispatch
from runs.models import Batch, Row
from runs.models.batches import DRAWING, PAUSED
from runs.recovery import OVERDUE


def pause(user: User, batch: Batch) -> None:
    """No further row starts. Those that have started finish."""
    require_manager(user, batch.owner_id)
    with turn(), open_books() as books:
        books.batch(batch.pk).pause(f"Paused by {user}.")


def resume(user: User, batch: Batch) -> None:
    require_manager(user, batch.owner_id)
    with turn(), open_books() as books:
        batch = books.batch(batch.pk)
        if batch.status == PAUSED:
            batch.restart(0)
            transaction.on_commit(partial(dispatch, CONTRACTS[batch.spec.kind].engine))


def cancel(user: User, batch: Batch) -> None:
    require_manager(user, batch.owner_id)
    with turn(), open_books() as books:
        batch = books.batch(batch.pk)
        if not batch.live:
            return
        batch.restart(0)
        batch.cancelled_at = timezone.now()
        waiting = batch.rows.filter(state=Row.State.WAITING)
        release(books, batch, waiting.values_list("day").annotate(*(Sum(name) for name in HOLD_FIELDS)).order_by())
        batch.left -= waiting.update(state=Row.State.DONE)
        for run_id in list(batch.runs.filter(status__in=DRAWING).values_list("pk", flat=True)):
            stop(books, books.run(run_id))
        batch.finish_if_done()
    conclusion.conclude(books.due)


def review_reselection(user: User, batch: Batch, raw: object) -> Review:
    if batch.erased_at:
        raise refuse("run-erased", "This batch's text has been erased.")
    found = review_policy(raw, batch.plan, allowances.snapshot(user))
    if not found.valid or not found.plan:
        return found
    policy = found.plan.selection
    problems = [*found.problems, *column_problems(found.plan, batch.columns)]
    if policy.active_judge or policy.stop_early:
        message = "Selecting again generates nothing, so it takes neither a judge nor an early stop."
        problems.append(error("reselection-would-generate", "selection.rank_by", message))
    found = replace(found, problems=problems)
    if found.valid and (names := placeholders.policy_names(policy)):
        numbers, cells = map(list, zip(*batch.rows.values_list("number", "cells"), strict=True))
        found = replace(found, problems=[*problems, *cell_problems(names, Table(batch.columns, cells, numbers), True)])
    return found


def reselect(user: User, batch: Batch, raw: object) -> None:
    """Every run becomes due again, and the workers' sweeps take them from there."""
    require_manager(user, batch.owner_id)
    found = review_reselection(user, batch, raw)
    if not found.valid or not found.plan:
        raise Refused(found.problems)
    with turn(), open_books() as books:
        batch = books.batch(batch.pk)
        if batch.live or batch.runs.filter(status__in=DRAWING).exists():
            raise refuse("run-not-finished", "Let the batch finish, or cancel it, before selecting again.")
        was_cancelled = batch.cancelled_at
        batch.policy = found.plan.selection.plain()
        batch.runs.update(reselect=True, due_at=timezone.now() - OVERDUE, revision=F("revision") + 1)
        batch.restart(batch.rows.exclude(run=None).update(state=Row.State.DRAWING))
        batch.cancelled_at = was_cancelled
        batch.finish_if_done()
