from dataclasses import asdict
from typing import Annotated

from django.http import HttpRequest
from ninja import Header, Router

from planner import allowances
from planner.api.bodies import described_as, raw_body
from planner.guard import review
from planner.people import person
from planner.plan import Plan
from planner.requests import Draws, nonce_for
from planner.route import usd
from planner.values import Json

router = Router(tags=["plans"])
IdempotencyKey = Annotated[str | None, Header(alias="Idempotency-Key", max_length=255)]


@router.post("plans/validate", openapi_extra=described_as(Plan))
def validate(request: HttpRequest, key: IdempotencyKey = None) -> Json:
    """Review a plan without launching it. With the launch's Idempotency-Key, even seeds and ids are the launch's."""
    found = review(raw_body(request), allowances.snapshot(person(request)))
    requests = []
    if found.valid and found.plan and found.route:
        built = Draws(found.plan, found.route, nonce_for(person(request).pk, key)).requests()
        requests = [vars(one) | {"candidates": slots} for one, slots in zip(built, found.plan.slots, strict=True)]
    return {
        "valid": found.valid,
        "problems": [asdict(problem) for problem in found.problems],
        "reserved_tokens": found.reserved_tokens,
        "reserved_usd": usd(found.reserved_money),
        "requests": requests,
    }
