"""Take room on a route and commit attempts as `sent`, before their requests leave."""

import math
from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import Count
from django.utils import timezone

from planner import vault
from planner.contracts.base import Draw
from planner.contracts.failures import Failure
from planner.db import save_all
from planner.models import Route
from planner.values import dumps
from runs import blobs
from runs.books import Books, open_books
from runs.collector import Expected
from runs.engines.base import Job
from runs.models import Attempt, Outcome, Status

MOVED = Failure("unsent", "moved", "The route's address changed after the launch, so nothing was sent. Run it again.")
CLOSED = Failure("unsent", "closed", "The route was turned off after the launch, so nothing was sent.")
KEY_LOST = Failure(
    "unsent",
    "key",
    "The route's key cannot be read, because Lineup's secret key has changed. An admin must enter it again.",
)
# Hidden thinking, a long prompt or the server's own queue can all delay the first token.
FIRST_TOKEN_PATIENCE = 5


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
    # Whether attempts were ended instead of sent, which leaves their room free for another claim.
    again: bool = False


def claim(asked: Claim) -> Claimed:
    """The caller has the ledger's turn, which is what makes the count of room hold across workers."""
    now = timezone.now()
    capacity = dict(asked.capacity)
    waiting = Attempt.objects.filter(outcome=Outcome.PENDING, due_at__lte=now, queue__in=capacity)
    routes = list(Route.objects.filter(pk__in=waiting.values("route")).order_by())
    claimed = Claimed()
    if not routes:
        return claimed
    in_flight = dict(Attempt.objects.filter(outcome=Outcome.SENT).values_list("route").annotate(Count("pk")))
    sent = []
    with open_books() as books:
        for route in routes:
            queue = route.contract.engine
            room = min(_room(route, in_flight.get(route.pk, 0)), capacity.get(queue, 0))
            if room <= 0:
                continue
            for attempt in books.attempts(waiting.filter(route=route).order_by("due_at", "pk")[:room], with_plans=True):
                if job := _send(books, attempt, route, asked.worker):
                    claimed.jobs.append(job)
                    sent.append(attempt)
                    capacity[queue] -= 1
                else:
                    claimed.again = True
    save_all(sent, ["request"])
    claimed.due = books.due
    return claimed


def _room(route: Route, in_flight: int) -> int:
    room = route.max_concurrency - in_flight
    if route.requests_per_minute and room > 0:
        lately = Attempt.objects.filter(route=route, sent_at__gt=timezone.now() - timedelta(minutes=1)).count()
        return min(room, route.requests_per_minute - lately)
    return room


def _send(books: Books, attempt: Attempt, route: Route, worker: str) -> Job | None:
    spec, plan, contract = attempt.spec, attempt.plan, route.contract
    obstacle = CLOSED if route.archived or not route.enabled else MOVED if route.base_url != spec.base_url else None
    if obstacle or route.key_lost:
        books.end_without_reply(attempt, obstacle or KEY_LOST)
        return None
    n = len(attempt.slots) or 1
    request = contract.request(plan, spec, Draw(attempt.uid, n, attempt.seed))
    body = dumps(request.body)
    attempt.outcome, attempt.worker, attempt.sent_at = Outcome.SENT, worker, timezone.now()
    attempt.request = blobs.pack(body)
    if attempt.run.status == Status.QUEUED:
        attempt.run.status = Status.RUNNING
    # An unstreamed reply shows no progress until it is whole, so only the deadline bounds it.
    patience = (spec.stall_seconds * FIRST_TOKEN_PATIENCE, spec.stall_seconds) if plan.stream else (math.inf, math.inf)
    return Job(
        attempt.pk,
        attempt.run_id,
        attempt.slots,
        contract,
        request.url,
        request.headers,
        body,
        Expected(n, plan.max_tokens, contract.usage_per_choice, spec.opens_thinking and plan.thinking is not False),
        plan.timeout_seconds or 0,
        patience,
        1 + (plan.top_logprobs or 0) if plan.logprobs else 0,
        vault.unseal(route.sealed),
        route.ca_certificate,
    )
