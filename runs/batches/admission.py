"""Reserving a batch, or a redraw of some of its rows, whole or not at all."""

from dataclasses import astuple, replace
from functools import partial

from django.db import transaction
from django.utils import timezone

from planner import allowances
from planner.contracts import CONTRACTS
from planner.db import insert_all, save_all, turn
from planner.guard import Snapshot
from planner.guard.batch import BatchReview, review_batch
from planner.guard.reservation import Share
from planner.models import Upload, User
from planner.plan import MAX_BUDGET
from planner.problems import Refused, refuse
from planner.route import RouteSpec
from planner.tables import Table
from planner.values import digest, dumps
from runs.actions import require_manager
from runs.batches.results import filtered
from runs.books import Books, open_books
from runs.dispatch import dispatch
from runs.launch import Admission, extend, require_room
from runs.models import Batch, Row

HOLD_FIELDS = ("tokens", "money", "judge_tokens", "judge_money")


def launch_batch(
    user: User,
    raw: object,
    table: Table,
    total_budget: object,
    key: str | None,
    source: tuple[Upload, int] | None = None,
) -> Batch:
    found = review_batch(raw, table, total_budget, allowances.snapshot(user))
    review = found.review
    cells = [dumps(row).decode() for row in table.rows]
    admission = Admission.of(user, key, [raw, table.columns, digest("".join(cells))] if review.plan else None)
    with turn(), open_books() as books:
        earlier = Batch.objects.filter(nonce=admission.nonce).first()
        if earlier and admission.repeats(earlier.request_digest):
            return earlier
        if not review.valid or not review.plan:
            raise Refused(review.problems)
        require_room(user, review.shares)
        batch = Batch.objects.create(
            **admission.frozen(review),
            **dict.fromkeys(("row_count", "left", "left_at_resume"), len(cells)),
            reserved=found.reserved_tokens,
            reserved_money=review.reserved_money,
            columns=table.columns,
            frozen_judge=review.judge_route.plain() if review.judge_route else None,
            upload=source[0] if source else None,
            upload_next=source[1] if source else 0,
        )
        books.batches[batch.pk] = batch
        Upload.objects.filter(pk=batch.upload_id or 0).update(launched=True)
        common = (batch.pk, Row.State.WAITING.value, review.plan.max_tokens, timezone.localdate().isoformat())
        values = (
            (*common, number, text, *vars(hold).values())
            for number, text, hold in zip(table.numbers, cells, found.holds, strict=True)
        )
        insert_all(Row, ("batch_id", "state", "cap", "day", "number", "cells", *HOLD_FIELDS), values)
        _hold(books, batch, review.shares)
    return batch


def review_redraw(user: User, batch: Batch, which: str, cap: int | None) -> tuple[list[Row], BatchReview]:
    rows = list(filtered(batch, which).filter(state=Row.State.DONE).only("number", "cells", "draws", "batch"))
    if not rows or batch.erased_at:
        raise refuse("nothing-to-redraw", "No finished row matches.")
    snapshot = allowances.snapshot(user)
    # Against the routes as they were frozen, since those are what the rows are sent to.
    routes = {spec.name: spec for spec in (batch.judge_spec, batch.spec) if spec}
    raw = batch.template.plain() | {
        "max_tokens": batch.plan.max_tokens if cap is None else cap,
        "total_budget": MAX_BUDGET,
    }
    table = Table(batch.columns, [row.cells for row in rows], [row.number for row in rows])
    routes = {name: spec.model_copy(update=_limits(snapshot, spec)) for name, spec in routes.items()}
    limits = allowances.snapshot(batch.owner).allowances
    return rows, review_batch(raw, table, 10**18, replace(snapshot, routes=routes, allowances=limits))


def redraw(user: User, batch: Batch, which: str, cap: int | None, key: str | None = None) -> None:
    require_manager(user, batch.owner_id)
    mark = Admission.of(user, key, [which, cap])
    if _repeats(batch, mark):
        return
    rows, found = review_redraw(user, batch, which, cap)
    if not found.review.valid or not found.review.plan:
        raise Refused(found.review.problems)
    for row, hold in zip(rows, found.holds, strict=True):
        row.state, row.cap, row.day = Row.State.WAITING, found.review.plan.max_tokens, timezone.localdate()
        row.tokens, row.money, row.judge_tokens, row.judge_money = astuple(hold)
    with turn(), open_books() as books:
        seen, batch = batch, books.batch(batch.pk)
        if _repeats(batch, mark):
            return
        if batch.live or batch.finished_at != seen.finished_at or batch.erased_at:
            raise refuse("run-not-finished", "Let the batch finish, or cancel it, before redrawing.")
        extend(batch, user, found.review.shares)
        save_all(rows, ("state", "cap", "day", *HOLD_FIELDS))
        batch.restart(len(rows))
        batch.redraws[mark.nonce] = mark.request_digest
        _hold(books, batch, found.review.shares)


def _repeats(batch: Batch, mark: Admission) -> bool:
    return mark.nonce in batch.redraws and mark.repeats(batch.redraws[mark.nonce])


def _hold(books: Books, batch: Batch, shares: list[Share]) -> None:
    for share in shares:
        books.hold(batch, timezone.localdate(), share.route.id, share.tokens, share.money or 0)
    transaction.on_commit(partial(dispatch, CONTRACTS[batch.spec.kind].engine))


def _limits(snapshot: Snapshot, frozen: RouteSpec) -> dict[str, object]:
    """The route's limits today, which a redraw must keep to."""
    today = next((route for route in snapshot.routes.values() if route.id == frozen.id), frozen)
    return {name: getattr(today, name) for name in ("max_cap", "context_length", "findings")}
