from dataclasses import asdict
from itertools import pairwise
from typing import Any, Literal

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, File, Router, Schema, Status, UploadedFile

from planner import allowances, tables
from planner.api.bodies import described_as, raw_body
from planner.api.plans import IdempotencyKey
from planner.guard.batch import review_batch
from planner.people import person, runners_only
from planner.plan import Plan
from planner.problems import refuse
from planner.route import usd
from planner.selection.policy import Policy
from planner.values import Json, Value, excerpt
from runs import exports, housekeeping
from runs.api.runs import Cursor, Limit
from runs.batches import admission, control, results
from runs.lookups import find_batch
from runs.models import Batch
from runs.paging import NEWEST, paged
from runs.report import Report

router = Router(tags=["batches"])
Which = Literal["all", "no-winner", "disagreement", "failure"]


class NewBatch(Value):
    """Only describes the body. The guard reads it raw."""

    plan: Plan
    rows: list[Json]
    total_budget: int
    # Each row's number in its file, rising. By default they count from 1.
    row_numbers: list[int] | None = None


class Redraw(Schema, extra="forbid"):
    filter: Which
    max_tokens: int | None = Field(None, strict=True)


def _parts(request: HttpRequest) -> tuple[Any, tables.Table, Any]:
    body = raw_body(request)
    if not isinstance(body, dict) or not isinstance(body.get("rows"), list):
        raise refuse("field-required", "A batch has a plan, a list of rows and a total_budget.", "rows")
    if unknown := body.keys() - NewBatch.model_fields.keys():
        raise refuse("unknown-field", f"{excerpt(min(unknown))!a} is not a field of a batch.")
    numbers = body.get("row_numbers") or list(range(1, len(body["rows"]) + 1))
    counted = (
        isinstance(numbers, list) and len(numbers) == len(body["rows"]) and all(type(one) is int for one in numbers)
    )
    if not counted or not all(one < other for one, other in pairwise([0, *numbers, 2**31])):
        raise refuse("value-invalid", "There is one row number for each row, and they rise.", "row_numbers")
    try:
        return body.get("plan"), tables.from_objects(zip(numbers, body["rows"], strict=True)), body.get("total_budget")
    except tables.Unreadable as fault:
        raise refuse("row-invalid", str(fault), "rows") from None


@router.post("rows")
@runners_only
def read_file(
    request: HttpRequest,
    file: File[UploadedFile],
    format: str = "auto",
    header_row: Cursor | None = None,
    sheet: str = "",
) -> Json:
    """Read a file as the plan page does. Nothing is stored."""
    if format not in tables.FORMATS:
        raise refuse("value-invalid", f"The format is one of {', '.join(tables.FORMATS)}.", "format")
    try:
        table = tables.read(file.read(tables.MAX_BYTES + 1), file.name or "", format, header_row, sheet)
    except tables.Unreadable as fault:
        raise refuse("row-invalid", str(fault), "file") from None
    return {"columns": table.columns, "rows": table.objects(), "row_numbers": table.numbers, "notes": table.notes}


@router.post("batches/validate", openapi_extra=described_as(NewBatch))
def validate(request: HttpRequest) -> Json:
    found = review_batch(*_parts(request), allowances.snapshot(person(request)))
    return {
        "valid": found.review.valid,
        "problems": [asdict(problem) for problem in found.review.problems],
        "reserved_tokens": found.reserved_tokens if found.holds else None,
        "reserved_usd": usd(found.review.reserved_money),
        "request_count": found.requests,
    }


@router.post("batches", response={201: Json}, openapi_extra=described_as(NewBatch))
@runners_only
def create(request: HttpRequest, key: IdempotencyKey = None) -> Status[Json]:
    return Status(201, results.plain(admission.launch_batch(person(request), *_parts(request), key)))


@router.get("batches")
def index(request: HttpRequest, before: Cursor = NEWEST, limit: Limit = 50) -> Json:
    found, older = paged(Batch.objects.select_related("owner").filter(pk__lt=before).order_by("-pk"), limit)
    return {"items": list(map(results.plain, found)), "next": older}


@router.get("batches/{int:pk}")
def read(request: HttpRequest, pk: int) -> Json:
    return results.plain(find_batch(pk))


@router.delete("batches/{int:pk}")
def delete(request: HttpRequest, pk: int) -> Json:
    """Erase the text of the batch and of its runs. Their figures stay."""
    housekeeping.delete_batch(person(request), find_batch(pk))
    return read(request, pk)


@router.get("batches/{int:pk}/rows")
def rows(request: HttpRequest, pk: int, filter: Which = "all", after: Cursor = 0, limit: Limit = 50) -> Json:
    batch = find_batch(pk)
    found, last = paged(results.filtered(batch, filter).filter(number__gt=after), limit, lambda row: row.number)
    reports = {report.run.pk: report.plain() for report in Report.load([row.run_id for row in found if row.run_id])}
    items = [
        {
            "row": row.number,
            "cells": dict(zip(batch.columns, row.cells, strict=True)),
            "state": row.state,
            "run": reports.get(row.run_id or 0),
        }
        for row in found
    ]
    return {"items": items, "next": last}


@router.post("batches/{int:pk}/pause")
def pause(request: HttpRequest, pk: int) -> Json:
    control.pause(person(request), find_batch(pk))
    return read(request, pk)


@router.post("batches/{int:pk}/resume")
def resume(request: HttpRequest, pk: int) -> Json:
    control.resume(person(request), find_batch(pk))
    return read(request, pk)


@router.post("batches/{int:pk}/cancel")
def cancel(request: HttpRequest, pk: int) -> Json:
    control.cancel(person(request), find_batch(pk))
    return read(request, pk)


@router.post("batches/{int:pk}/redraw")
def redraw(request: HttpRequest, pk: int, body: Redraw, key: IdempotencyKey = None) -> Json:
    admission.redraw(person(request), find_batch(pk), body.filter, body.max_tokens, key)
    return read(request, pk)


@router.post("batches/{int:pk}/reselect", openapi_extra=described_as(Policy))
def reselect(request: HttpRequest, pk: int) -> Json:
    control.reselect(person(request), find_batch(pk), raw_body(request))
    return read(request, pk)


@router.get("batches/{int:pk}/export")
def export(request: HttpRequest, pk: int, format: str = "jsonl") -> StreamingHttpResponse:
    return exports.export(find_batch(pk), format)
