"""Reserving a batch, the rest of its file, or a redraw of some of its rows, whole or not at all."""

from dataclasses import astuple, replace
from functools import partial

from django.db import transaction
from django.db.models import Exists, OuterRef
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
from runs.launch import Admission, allowances_on, extend, require_room
from runs.models import Batch, Row

HOLD_FIELDS = ("tokens", "money", "judge_tokens", "judge_money")


def launch_batch(
    user: User,
    raw: object,
    table: Table,
    total_budget: object,
    key: str | None,
    upload: Upload | None = None,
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
            upload=upload,
            upload_next=len(cells) if upload else 0,
        )
        books.batches[batch.pk] = batch
        Upload.objects.filter(pk=batch.upload_id or 0).update(launched=True)
        _add_rows(books, batch, table.numbers, cells, found)
    return batch


def rows_left_out(batch: Batch) -> int:
    """Of its file, after a try of the first few. None are left once a later batch has gone further in that file."""
    further = Batch.objects.filter(upload=OuterRef("pk"), pk__gt=batch.pk, upload_next__gt=batch.upload_next)
    counts = Upload.objects.filter(~Exists(further), pk=batch.upload_id or 0).values_list("count", flat=True)
    return sum(count - batch.upload_next for count in counts)


def review_rest(user: User, batch: Batch) -> tuple[Table, BatchReview]:
    if not rows_left_out(batch) or not batch.upload:
        raise refuse("field-required", "No rows of its file are left to run.")
    table = batch.upload.table.part(batch.upload_next)
    return table, _review_more(user, batch, table, batch.plan.max_tokens)


def run_rest(user: User, batch: Batch) -> None:
    """They join the batch, so that one file has one set of results."""
    require_manager(user, batch.owner_id)
    table, found = review_rest(user, batch)
    if not found.review.valid:
        raise Refused(found.review.problems)
    cells = [dumps(row).decode() for row in table.rows]
    with turn(), open_books() as books:
        seen, batch = batch, books.batch(batch.pk)
        if rows_left_out(batch) != len(cells):
            return
        _restart(user, batch, seen, found)
        batch.row_count += len(cells)
        batch.upload_next += len(cells)
        _add_rows(books, batch, table.numbers, cells, found)


def review_redraw(user: User, batch: Batch, which: str, cap: int | None) -> tuple[list[Row], BatchReview]:
    rows = list(filtered(batch, which).filter(state=Row.State.DONE).only("number", "cells", "draws", "batch"))
    if not rows or batch.erased_at:
        raise refuse("nothing-to-redraw", "No finished row matches.")
    table = Table(batch.columns, [row.cells for row in rows], [row.number for row in rows])
    return rows, _review_more(user, batch, table, batch.plan.max_tokens if cap is None else cap)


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
        _restart(user, batch, seen, found)
        save_all(rows, ("state", "cap", "day", *HOLD_FIELDS))
        batch.redraws[mark.nonce] = mark.request_digest
        _hold(books, batch, found.review.shares)


def _review_more(user: User, batch: Batch, table: Table, cap: int) -> BatchReview:
    """Against the routes as they were frozen, since those are what the rows are sent to."""
    snapshot = allowances.snapshot(user)
    frozen = [spec for spec in (batch.judge_spec, batch.spec) if spec]
    routes = {spec.name: spec.model_copy(update=_limits(snapshot, spec)) for spec in frozen}
    raw = batch.template.plain() | {"max_tokens": cap, "total_budget": MAX_BUDGET}
    limits = allowances_on(batch.owner, frozen)
    return review_batch(raw, table, 10**18, replace(snapshot, routes=routes, allowances=limits))


def _restart(user: User, batch: Batch, seen: Batch, found: BatchReview) -> None:
    if batch.live or batch.finished_at != seen.finished_at or batch.erased_at:
        raise refuse("run-not-finished", "Let the batch finish, or cancel it, before drawing more.")
    extend(batch, user, found.review.shares)
    batch.restart(len(found.holds))


def _add_rows(books: Books, batch: Batch, numbers: list[int], cells: list[str], found: BatchReview) -> None:
    common = (batch.pk, Row.State.WAITING.value, batch.plan.max_tokens, timezone.localdate().isoformat())
    values = (
        (*common, number, text, *vars(hold).values())
        for number, text, hold in zip(numbers, cells, found.holds, strict=True)
    )
    insert_all(Row, ("batch_id", "state", "cap", "day", "number", "cells", *HOLD_FIELDS), values)
    _hold(books, batch, found.review.shares)


def _repeats(batch: Batch, mark: Admission) -> bool:
    return mark.nonce in batch.redraws and mark.repeats(batch.redraws[mark.nonce])


def _hold(books: Books, batch: Batch, shares: list[Share]) -> None:
    for share in shares:
        books.hold(batch, timezone.localdate(), share.route.id, share.tokens, share.money or 0)
    transaction.on_commit(partial(dispatch, CONTRACTS[batch.spec.kind].engine))


def _limits(snapshot: Snapshot, frozen: RouteSpec) -> dict[str, object]:
    """The route's limits today, which further draws must keep to."""
    today = next((route for route in snapshot.routes.values() if route.id == frozen.id), frozen)
    return {name: getattr(today, name) for name in ("max_cap", "context_length", "findings")}
