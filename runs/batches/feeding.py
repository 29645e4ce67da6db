"""Turn a batch's next rows into runs, only as fast as its route has room."""

from collections.abc import Iterable
from datetime import date

from django.utils import timezone

from planner.db import create_all, save_all
from planner.guard import reservation
from planner.values import digest
from runs.books import Books
from runs.collector.text import storable
from runs.launch import first_attempts
from runs.models import Attempt, Batch, Row, Run, Status


def open_rows(books: Books, batch: Batch, most: int) -> list[Attempt]:
    """Returns the new attempts that are due. Each run takes over what its row held."""
    rows = list(batch.rows.filter(state=Row.State.WAITING).order_by("number")[:most])
    if not rows:
        return []
    runs = [_run(batch, row) for row in rows]
    create_all(runs)
    attempts = []
    for row, run in zip(rows, runs, strict=True):
        release(books, batch, [(row.day, row.tokens, row.money, row.judge_tokens, row.judge_money)])
        row.state, row.draws = Row.State.DRAWING, row.draws + 1
        row.run_id = row.run_id or run.pk
        for attempt in first_attempts(run, run.plan, batch.judge_spec):
            attempt.day = row.day
            books.add(attempt)
            attempts.append(attempt)
    save_all(rows, ("state", "draws", "run"))
    batch.status, batch.turn_at = Status.RUNNING, timezone.now()
    return [attempt for attempt in attempts if attempt.due_at]


def release(books: Books, batch: Batch, holds: Iterable[tuple[date, int, int, int, int]]) -> None:
    for day, tokens, money, judge_tokens, judge_money in holds:
        books.hold(batch, day, batch.route_id, -int(tokens), -int(money))
        if judge_tokens:
            books.hold(batch, day, batch.frozen_judge["id"], -int(judge_tokens), -int(judge_money))


def _run(batch: Batch, row: Row) -> Run:
    plan = batch.plan_for(row)
    run = Run(
        owner_id=batch.owner_id,
        route_id=batch.route_id,
        batch_id=batch.pk,
        row_id=row.pk,
        parent_id=row.run_id,
        nonce=digest(f"{batch.nonce}/{row.number}/{row.draws}"),
        title=storable(plan.title),
        count=plan.count,
        prompt_digest=plan.prompt_digest,
        reserved=plan.reserved_tokens,
        reserved_money=reservation.total_money(reservation.shares(plan, batch.spec, batch.judge_spec)),
        frozen_route=batch.frozen_route,
        frozen_plan=plan.plain(),
    )
    # Already parsed, so it need not be again.
    run.plan, run.spec = plan, batch.spec
    return run
