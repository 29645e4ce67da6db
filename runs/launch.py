"""Admit a plan: review it and reserve its worst case in one transaction, then hand it to the workers."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial

from django.db import transaction
from django.utils import timezone

from planner import allowances
from planner.contracts import CONTRACTS
from planner.db import load_all, turn
from planner.guard import Allowance, Review, review
from planner.guard.reservation import Share, allowance_problems, draw_share, judge_share, total_money
from planner.models import Route, User
from planner.plan import Plan
from planner.problems import Refused, refuse
from planner.requests import Draws, nonce_for
from planner.route import RouteSpec
from planner.values import Json, digest
from runs.books import Books, open_books
from runs.collector.text import storable
from runs.dispatch import dispatch
from runs.models import Attempt, Run
from runs.models.runs import Frozen


@dataclass(frozen=True)
class Admission:
    """One press of Launch. Pressing again with the same key and plan launches nothing more."""

    user: User
    nonce: str
    request_digest: str

    @classmethod
    def of(cls, user: User, key: str | None, request: object) -> "Admission":
        return cls(user, nonce_for(user.pk, key), digest(json.dumps(request, sort_keys=True)))

    def repeats(self, earlier_digest: str) -> bool:
        if earlier_digest != self.request_digest:
            raise refuse("idempotency-key-reused", "This key has already launched a different plan.")
        return True

    def frozen(self, found: Review) -> Json:
        assert found.plan and found.route
        return {
            "owner": self.user,
            "route_id": found.route.id,
            "nonce": self.nonce,
            "request_digest": self.request_digest,
            "title": storable(found.plan.title),
            "warnings": [asdict(problem) for problem in found.problems],
            "frozen_route": found.route.plain(),
            "frozen_plan": found.plan.plain(),
        }


def launch(user: User, raw: object, key: str | None = None) -> Run:
    return launch_reviewed(user, raw, review(raw, allowances.snapshot(user)), key)


def launch_reviewed(user: User, raw: object, found: Review, key: str | None) -> Run:
    """A large plan takes a while to review, so that is done before the turn. The allowances are checked again in it."""
    admission = Admission.of(user, key, raw if found.plan else None)
    with turn():
        earlier = Run.objects.filter(nonce=admission.nonce).first()
        if earlier and admission.repeats(earlier.request_digest):
            return earlier
        if not found.valid:
            raise Refused(found.problems)
        require_room(user, found.shares)
        return start(found, admission)


def start(found: Review, admission: Admission, held_back: bool = False, **fields: object) -> Run:
    """The caller has the ledger's turn, and has checked the allowances in it."""
    assert found.plan
    parent = Run.objects.filter(pk=found.plan.parent).only("pk").first() if found.plan.parent else None
    run = Run.objects.create(
        **admission.frozen(found),
        **fields,
        count=found.plan.count,
        prompt_digest=found.plan.prompt_digest,
        parent=parent,
        reserved=found.plan.reserved_tokens,
        reserved_money=found.reserved_money,
    )
    attempts = first_attempts(run, found.plan, found.judge_route)
    for attempt in attempts if held_back else ():
        attempt.due_at = None
    with open_books() as books:
        enqueue(books, attempts)
    return run


def require_room(user: User, shares: list[Share]) -> None:
    if problems := list(allowance_problems(shares, allowances_on(user, (share.route for share in shares)))):
        raise Refused(problems)


def allowances_on(user: User, routes: Iterable[RouteSpec]) -> list[Allowance]:
    return allowances.left(user, load_all(Route, "id", {route.id for route in routes}))


def first_attempts(run: Run, plan: Plan, judge_route: RouteSpec | None) -> list[Attempt]:
    attempts = [draw_attempt(run, plan, slots) for slots in plan.slots]
    if stop := plan.selection.stop_early:
        for later in attempts[stop.wave :]:
            later.due_at = None
    return [*attempts, judge_attempt(run, plan, judge_route)] if judge_route else attempts


def draw_attempt(run: Run, plan: Plan, slots: list[int]) -> Attempt:
    draw = Draws(plan, run.spec, run.nonce).draw(slots)
    attempt = _attempt(run, draw_share(plan, run.spec, len(slots)), draw.attempt_id, slots)
    attempt.seed, attempt.due_at = draw.seed, timezone.now()
    return attempt


def judge_attempt(run: Run, plan: Plan, route: RouteSpec) -> Attempt:
    """Reserved now, and due only once there are candidates to judge."""
    attempt = _attempt(run, judge_share(plan, route), secrets.token_hex(16), [])
    attempt.seed = 0 if CONTRACTS[route.kind].takes_seed else None
    attempt.judging = {"route": route.plain()}
    return attempt


def _attempt(run: Run, share: Share, uid: str, slots: list[int]) -> Attempt:
    return Attempt(
        run=run,
        route_id=share.route.id,
        uid=uid,
        queue=CONTRACTS[share.route.kind].engine,
        in_batch=run.batch_id is not None,
        slots=slots,
        day=timezone.localdate(),
        reserved=share.tokens,
        reserved_money=share.money,
    )


def enqueue(books: Books, attempts: list[Attempt]) -> None:
    for attempt in attempts:
        books.add(attempt)
    for queue in {attempt.queue for attempt in attempts if attempt.due_at}:
        transaction.on_commit(partial(dispatch, queue))


def extend(run: Frozen, user: User, shares: list[Share]) -> None:
    """Reserve more for a run or batch that has been launched. Its owner's allowance pays, whoever asked."""
    usable = {route.id: route for route in allowances.snapshot(user).routes.values()}
    for share in shares:
        today, frozen = usable.get(share.route.id), share.route
        if not today or (today.base_url, today.metered, today.prices) != (
            frozen.base_url,
            frozen.metered,
            frozen.prices,
        ):
            message = f"{frozen.name} is closed to you, or its address or prices have changed. Edit this as a new plan."
            raise refuse("route-changed", message)
    require_room(run.owner, shares)
    grow(run, shares)


def grow(run: Frozen, shares: list[Share]) -> None:
    money = total_money(shares)
    run.reserved += sum(share.tokens for share in shares)
    if money is not None and run.reserved_money is not None:
        run.reserved_money += money
    elif money is not None and not run.spec.metered and not run.cost:
        run.reserved_money = money
    elif any(share.route.metered and not share.route.prices for share in shares):
        run.reserved_money = None
