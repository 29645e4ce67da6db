"""Monthly allowances: what has been spent against them, and the snapshot that the guard reads."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.db import connection
from django.db.models import F, Sum
from django.utils import timezone

from planner.guard import Allowance, Snapshot
from planner.models import Profile, Route, Tally, Team, User
from planner.models.spending import FIGURES, Limited
from planner.route import NANO

TallyKey = tuple[date, int, int]


@dataclass(frozen=True)
class Spent:
    """Used and held together, since both count against an allowance."""

    tokens: int
    money: int
    held: int


class Month:
    def __init__(self) -> None:
        self._rows = list(
            Tally.objects.filter(day__gte=timezone.localdate().replace(day=1))
            .values_list("route", "user")
            .annotate(tokens=Sum(F("used") + F("held")), money=Sum(F("cost") + F("held_money")), holding=Sum("held"))
        )

    def spent(self, holder: Limited) -> Spent:
        column = {Route: 0, User: 1}.get(holder._meta.model)
        rows = [row for row in self._rows if column is None or row[column] == holder.pk]
        return Spent(*(sum(int(row[at]) for row in rows) for at in (2, 3, 4)))


def money_limit(holder: Limited) -> int | None:
    return None if holder.monthly_dollars is None else int(holder.monthly_dollars * NANO)


def snapshot(user: User) -> Snapshot:
    routes = list(Route.usable_by(user).defer("ca_certificate"))
    profiles = dict(Profile.objects.values_list("name", "values"))
    return Snapshot({route.name: route.spec() for route in routes}, profiles, left(user, routes))


def left(user: User, routes: Iterable[Route]) -> list[Allowance]:
    holders: list[tuple[str, int | None, Limited]] = [
        ("The team's allowance", None, Team.get()),
        ("Your allowance", None, user),
        *((f"The allowance of {route.name}", route.pk, route) for route in routes),
    ]
    holders = [held for held in holders if held[2].monthly_tokens is not None or held[2].monthly_dollars is not None]
    if not holders:
        return []
    month, allowances = Month(), []
    for owner, route_id, holder in holders:
        spent, tokens, money = month.spent(holder), holder.monthly_tokens, money_limit(holder)
        allowances.append(
            Allowance(
                owner,
                route_id,
                None if tokens is None else max(tokens - spent.tokens, 0),
                None if money is None else max(money - spent.money, 0),
                spent.held,
            )
        )
    return allowances


def count(changes: dict[TallyKey, Counter[str]]) -> None:
    """Add to the tallies. The caller has the ledger's turn."""
    columns = ", ".join(FIGURES)
    sums = ", ".join(f"{name} = planner_tally.{name} + excluded.{name}" for name in FIGURES)
    rows: list[tuple[Any, ...]] = [
        (str(day), *ids, *(change[name] for name in FIGURES))
        for (day, *ids), change in changes.items()
        if any(change.values())
    ]
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO planner_tally (day, route_id, user_id, {columns}) "
                f"VALUES (%s, %s, %s{', %s' * len(FIGURES)}) "
                f"ON CONFLICT (day, route_id, user_id) DO UPDATE SET {sums}",
                rows,
            )
