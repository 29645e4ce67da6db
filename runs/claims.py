"""Take room on a route and commit attempts as `sent`, before their requests leave."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from django.db.models import Count
from django.utils import timezone

from planner import blobs, vault
from planner.contracts.base import Draw
from planner.contracts.failures import Failure
from planner.db import load_all, save_all
from planner.models import Route
from planner.route import RouteSpec
from planner.values import dumps
from runs.batches.feeding import open_rows
from runs.books import Books, open_books
from runs.collector import Expected
from runs.engines.base import Job
from runs.models import Attempt, Batch, Outcome, Status
from runs.models.batches import DRAWING

MOVED = Failure(
    "unsent", "moved", "The route's address changed after the launch, so nothing was sent.", stops_siblings=True
)
CLOSED = Failure(
    "unsent", "closed", "The route was turned off after the launch, so nothing was sent.", stops_siblings=True
)
KEY_LOST = Failure(
    "unsent",
    "key",
    "The route's key cannot be read, because Lineup's secret key has changed. An admin must enter it again.",
    stops_siblings=True,
)
# Hidden thinking, a long prompt or the server's own queue can all delay the first token.
FIRST_TOKEN_PATIENCE = 5
# Keeps the transaction short, and leaves work for the other workers.
MOST_AT_ONCE = 128
MOST_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Claim:
    worker: str
    # How many more attempts the worker can take from each of its queues.
    capacity: dict[str, int]


@dataclass
class Claimed:
    jobs: list[Job] = field(default_factory=list)
    # Runs that came to their end here, because their last attempts could not be sent.
    due: list[int] = field(default_factory=list)
    # Whether another claim may find more at once.
    again: bool = False


def claim(asked: Claim) -> Claimed:
    """The caller has the ledger's turn, which is what makes the count of room hold across workers."""
    open_ = Attempt.objects.filter(outcome=Outcome.PENDING, due_at__isnull=False, queue__in=asked.capacity)
    pending = {
        (route, in_batch): count
        for route, in_batch, count in open_.values_list("route", "in_batch").annotate(Count("pk"))
    }
    drawing = Batch.objects.filter(status__in=DRAWING, cancelled_at=None).values_list("pk", flat=True)
    batches = sorted(load_all(Batch, "id", drawing), key=lambda batch: batch.turn_at)
    if not pending and not batches:
        return Claimed()
    due = open_.filter(due_at__lte=timezone.now()).order_by("due_at", "pk")
    with open_books() as books:
        desk = Desk(books, asked, {route for route, _ in pending} | {batch.route_id for batch in batches})
        # Single runs first, on every route, so that none waits behind a batch.
        for route, in_batch in sorted(pending, key=lambda one: one[1]):
            if room := desk.room(route):
                found = books.attempts(due.filter(route=route, in_batch=in_batch)[:room].ids(), with_plans=True)
                desk.send(found)
                pending[route, in_batch] -= len(found)
        stored = {attempt.pk for attempt, _ in desk.sent}
        for position, batch in enumerate(batches):
            # Attempts that are backing off count against new rows, or a rate limit would start the whole batch.
            room = desk.room(batch.route_id) - pending.get((batch.route_id, True), 0)
            if room <= 0 or (batch := books.batches.setdefault(batch.pk, batch)).status not in DRAWING:
                continue
            if obstacle := desk.obstacle(batch.spec):
                batch.pause(obstacle.sentence)
                continue
            rivals = sum(other.route_id == batch.route_id and other.left > 0 for other in batches[position:]) or 1
            stop = batch.template.selection.stop_early
            first_wave = min(len(batch.template.slots), stop.wave if stop else math.inf)
            fresh = open_rows(books, batch, math.ceil(room / rivals / first_wave))
            desk.send(fresh[: desk.room(batch.route_id)])
    save_all([attempt for attempt, _ in desk.sent if attempt.pk in stored], ["request"])
    # New attempts got their ids only when the books were closed.
    jobs = [replace(job, attempt=attempt.pk) for attempt, job in desk.sent]
    return Claimed(jobs, books.due, desk.ended or desk.bytes >= MOST_BYTES or len(jobs) >= MOST_AT_ONCE)


class Desk:
    """The room that is left, as one claim hands it out."""

    def __init__(self, books: Books, asked: Claim, route_ids: set[int]) -> None:
        self.sent: list[tuple[Attempt, Job]] = []
        self.ended = False
        self.bytes = 0
        self._books, self._worker, self._capacity = books, asked.worker, dict(asked.capacity)
        self._routes = {route.pk: route for route in load_all(Route, "id", route_ids)}
        in_flight = dict(Attempt.objects.filter(outcome=Outcome.SENT).values_list("route").annotate(Count("pk")))
        self._room = {pk: _room(route, in_flight.get(pk, 0)) for pk, route in self._routes.items()}
        self._credentials = {}
        for pk, route in self._routes.items():
            with suppress(vault.KeyLost):
                self._credentials[pk] = vault.unseal(route.sealed)

    def room(self, route_id: int) -> int:
        capacity = self._capacity.get(self._routes[route_id].contract.engine, 0) if self.bytes < MOST_BYTES else 0
        return max(min(self._room[route_id], capacity, MOST_AT_ONCE - len(self.sent)), 0)

    def obstacle(self, spec: RouteSpec) -> Failure | None:
        route = self._routes[spec.id]
        if route.archived or not route.enabled:
            return CLOSED
        return MOVED if route.base_url != spec.base_url else None if spec.id in self._credentials else KEY_LOST

    def send(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if self.bytes >= MOST_BYTES:
                return
            if obstacle := self.obstacle(attempt.spec):
                self._books.end_without_reply(attempt, obstacle)
                self._books.note_health(attempt.run, obstacle)
                self.ended = True
                continue
            route = self._routes[attempt.route_id]
            job = _job(attempt, route, self._credentials[route.pk])
            attempt.outcome, attempt.worker, attempt.sent_at = Outcome.SENT, self._worker, timezone.now()
            attempt.request = blobs.pack(job.body)
            if attempt.run.status == Status.QUEUED:
                attempt.run.status = Status.RUNNING
            self.bytes += len(job.body)
            self.sent.append((attempt, job))
            self._room[route.pk] -= 1
            self._capacity[route.contract.engine] -= 1


def _room(route: Route, in_flight: int) -> int:
    room = route.max_concurrency - in_flight
    if route.requests_per_minute and room > 0:
        lately = Attempt.objects.filter(route=route, sent_at__gt=timezone.now() - timedelta(minutes=1)).count()
        return min(room, route.requests_per_minute - lately)
    return room


def _job(attempt: Attempt, route: Route, credentials: vault.Credentials) -> Job:
    spec, plan, contract = attempt.spec, attempt.plan, route.contract
    n = len(attempt.slots) or 1
    request = contract.request(plan, spec, Draw(attempt.uid, n, attempt.seed))
    # An unstreamed reply shows no progress until it is whole, so only the deadline bounds it.
    patience = (spec.stall_seconds * FIRST_TOKEN_PATIENCE, spec.stall_seconds) if plan.stream else (math.inf, math.inf)
    return Job(
        attempt.pk,
        attempt.run_id,
        attempt.slots,
        contract,
        request.url,
        request.headers,
        dumps(request.body),
        Expected(
            n,
            plan.max_tokens,
            contract.usage_per_choice,
            spec.opens_thinking and plan.thinking is not False,
            contract.engine == "local",
        ),
        plan.timeout_seconds or 0,
        patience,
        1 + (plan.top_logprobs or 0) if plan.logprobs else 0,
        credentials,
        route.ca_certificate,
        attempt.in_batch,
    )
