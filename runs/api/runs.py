from dataclasses import asdict
from datetime import date
from typing import Annotated

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Field, Query, Router, Schema, Status

from planner.api.bodies import described_as, raw_body
from planner.api.plans import IdempotencyKey
from planner.people import person, runners_only
from planner.plan import Plan
from planner.problems import Refused, error, refuse
from planner.selection.policy import Policy
from planner.values import Json
from runs import actions, exports, history, housekeeping
from runs.collector.usage import MOST_TOKENS
from runs.evidence import evidence, token_view
from runs.launch import launch
from runs.lookups import find_attempt, find_candidate, find_run
from runs.models import Attempt
from runs.paging import NEWEST, paged
from runs.report import Report, plain_attempt, plain_decision, summary

router = Router(tags=["runs"])
Tokens = Annotated[int, Field(ge=0, lt=MOST_TOKENS, strict=True)]
Cursor = Annotated[int, Field(ge=0, le=NEWEST)]
Limit = Annotated[int, Field(ge=1, le=200)]


class Search(Schema):
    q: str = ""
    route: str = ""
    member: str = ""
    status: str = ""
    result: str = ""
    tag: str = ""
    starred: bool = False
    since: date | None = None
    until: date | None = None
    batch: int | None = None
    before: int | None = None


class Marks(Schema, extra="forbid"):
    starred: bool | None = None
    tags: list[str] | None = None


class Override(Schema, extra="forbid"):
    index: int | None = Field(strict=True)
    note: str


class Reconciliation(Schema, extra="forbid"):
    billed: bool
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None


@router.post("runs", response={201: Json}, openapi_extra=described_as(Plan))
@runners_only
def create(request: HttpRequest, key: IdempotencyKey = None) -> Status[Json]:
    """Launch a plan. With the Idempotency-Key of an earlier launch, the answer is that run and nothing more is sent."""
    return Status(201, Report.of(launch(person(request), raw_body(request), key)).plain())


@router.get("runs")
def index(request: HttpRequest, search: Query[Search], limit: Limit = 50) -> Json:
    """Newest first. Pass `next` as `before` for the next page."""
    filters = history.Filters(search.model_dump())
    if not filters.is_valid():
        raise Refused([error("value-invalid", name, str(found[0])) for name, found in filters.errors.items()])
    runs, older = filters.page(limit)
    return {"items": list(map(summary, runs)), "next": older}


@router.patch("runs/{int:pk}")
@runners_only
def mark(request: HttpRequest, pk: int, body: Marks) -> Json:
    history.mark(find_run(pk), body.starred, body.tags)
    return read(request, pk)


@router.get("runs/{int:pk}/differences/{int:other}")
def differences(request: HttpRequest, pk: int, other: int) -> list[Json]:
    return [asdict(difference) for difference in history.differences(find_run(pk), find_run(other))]


@router.get("runs/{int:pk}/export")
def export(request: HttpRequest, pk: int, format: str = "json") -> StreamingHttpResponse:
    return exports.export(find_run(pk), format)


@router.get("runs/{int:pk}")
def read(request: HttpRequest, pk: int) -> Json:
    return Report.of(find_run(pk)).plain()


@router.delete("runs/{int:pk}")
def delete(request: HttpRequest, pk: int) -> Json:
    """Erase the run's text. Its figures stay."""
    housekeeping.delete(person(request), find_run(pk))
    return read(request, pk)


@router.post("runs/{int:pk}/cancel")
def cancel(request: HttpRequest, pk: int) -> Json:
    actions.cancel(person(request), find_run(pk))
    return read(request, pk)


@router.post("runs/{int:pk}/override")
@runners_only
def override(request: HttpRequest, pk: int, body: Override) -> Json:
    actions.override(person(request), find_run(pk), body.index, body.note)
    return read(request, pk)


@router.post("runs/{int:pk}/trials", response={201: Json}, openapi_extra=described_as(Policy))
@runners_only
def trial(request: HttpRequest, pk: int) -> Status[Json]:
    """Try another selection policy. A judge's verdict comes later, among the run's decisions."""
    return Status(201, plain_decision(actions.try_policy(person(request), find_run(pk), raw_body(request))))


@router.post("runs/{int:pk}/candidates/{int:index}/replace")
def replace(request: HttpRequest, pk: int, index: int) -> Json:
    actions.replace(person(request), find_run(pk), index)
    return read(request, pk)


@router.get("runs/{int:pk}/candidates/{int:index}/tokens")
def tokens(request: HttpRequest, pk: int, index: int) -> Json:
    return token_view(find_candidate(pk, index))


@router.get("runs/{int:pk}/attempts/{slug:uid}")
def receipt(request: HttpRequest, pk: int, uid: str) -> Json:
    """The attempt, with its request and raw reply."""
    attempt = find_attempt(pk, uid)
    return plain_attempt(attempt) | evidence(attempt)


@router.post("runs/{int:pk}/attempts/{slug:uid}/reconcile")
@runners_only
def reconcile(request: HttpRequest, pk: int, uid: str, body: Reconciliation) -> Json:
    attempt = find_attempt(pk, uid)
    usage = actions.billed_usage(attempt, body.input_tokens, body.output_tokens) if body.billed else None
    if not actions.reconcile(person(request), {attempt.pk: usage}):
        raise refuse("not-holding", "This attempt holds no budget, so there is nothing to reconcile.")
    return read(request, pk)


@router.post("runs/{int:pk}/attempts/{slug:uid}/reopen")
@runners_only
def reopen(request: HttpRequest, pk: int, uid: str) -> Json:
    """Undo a reconciliation."""
    actions.reopen(person(request), find_attempt(pk, uid).run, uid)
    return read(request, pk)


@router.get("attempts/holding")
def holding(request: HttpRequest, offset: Cursor = 0, limit: Limit = 200) -> Json:
    """The attempts that hold budget until someone reconciles them, oldest first."""
    found, more = paged(Attempt.objects.light().holding().order_by("pk")[offset:], limit)
    return {"items": list(map(plain_attempt, found)), "next": offset + limit if more else None}
