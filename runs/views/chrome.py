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
        """The one that is nearest to running out."""
        shown = []
        for label, holder in (("Yours", person(self._request)), ("Team", Team.get())):
            if (money := money_limit(holder)) is not None:
                spent = self._month.spent(holder).money
                shown.append(((spent + 1) / (money + 1), label, f"{dollars(spent)} of {dollars(money)}"))
            if (tokens := holder.monthly_tokens) is not None:
                spent = self._month.spent(holder).tokens
                shown.append(((spent + 1) / (tokens + 1), label, f"{compact(spent)} of {compact(tokens)} tokens"))
        return "{1} this month: {2}".format(*max(shown)) if shown else ""

    @cached_property
    def _month(self) -> Month:
        return Month()


def chrome(request: HttpRequest) -> Json:
    return {"chrome": Chrome(request)}
