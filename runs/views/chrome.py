"""What the bar at the top of every page shows. Lazy, so that fragments pay nothing for it."""

from functools import cached_property

from django.http import HttpRequest

from planner.allowances import Month, money_limit
from planner.filters import compact
from planner.models import Team
from planner.people import person
from planner.route import dollars
from planner.values import Json
from runs.models import Attempt, Heartbeat


class Chrome:
    def __init__(self, request: HttpRequest) -> None:
        self._request = request

    @cached_property
    def queues(self) -> set[str]:
        return Heartbeat.served_queues()

    @cached_property
    def holding(self) -> int:
        return Attempt.objects.holding().count()

    @cached_property
    def allowance(self) -> str:
        for label, holder in (("Yours", person(self._request)), ("Team", Team.get())):
            if holder.monthly_dollars is not None:
                return f"{label} this month: {dollars(Month().spent(holder).money)} of {dollars(money_limit(holder))}"
            if holder.monthly_tokens is not None:
                spent = compact(Month().spent(holder).tokens)
                return f"{label} this month: {spent} of {compact(holder.monthly_tokens)} tokens"
        return ""


def chrome(request: HttpRequest) -> Json:
    return {"chrome": Chrome(request)}
