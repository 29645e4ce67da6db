"""Tokens, cost, failures and latency, by day, route and member. All of it is read from the tallies."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from planner.filters import compact, millis
from planner.models import Route, Tally, User
from planner.models.spending import FIGURES
from planner.route import dollars
from planner.values import Json, whole

PERIODS = (7, 30, 90, 365)


@dataclass
class Totals:
    label: object = ""
    used: int = 0
    held: int = 0
    cost: int = 0
    held_money: int = 0
    unpriced: int = 0
    input_tokens: int = 0
    requests: int = 0
    failures: int = 0
    answers: int = 0
    answer_ms: int = 0

    @property
    def latency(self) -> int | None:
        return self.answer_ms // self.answers if self.answers else None

    @property
    def price(self) -> str:
        """Tokens without a price never read as $0."""
        if not self.unpriced:
            return dollars(self.cost)
        return f"{dollars(self.cost)} + unpriced" if self.unpriced < self.used else "no price"


def page(request: HttpRequest) -> HttpResponse:
    days = asked if (asked := whole(request.GET.get("days"))) in PERIODS else 30
    start = timezone.localdate() - timedelta(days=days - 1)
    tallies = Tally.objects.filter(day__gte=start)
    chosen = {name: whole(request.GET.get(name)) for name in ("route", "user")}
    tallies = tallies.filter(**{name: pk for name, pk in chosen.items() if pk})
    by_day = {row.label: row for row in _grouped(tallies, "day")}
    series = [by_day.get(day) or Totals(day) for day in (start + timedelta(days=offset) for offset in range(days))]
    total = Totals("", **{name: sum(getattr(row, name) for row in series) for name in FIGURES})
    context = {
        "total": total,
        "charts": [
            _chart("Output tokens", f"{total.used:,}", series, lambda row: row.used, compact),
            _chart("Cost", total.price, series, lambda row: row.cost, dollars),
            _chart(
                "Failed requests",
                f"{total.failures:,} of {total.requests:,}",
                series,
                lambda row: row.failures,
                compact,
            ),
            _chart("Mean time to a whole reply", millis(total.latency), series, lambda row: row.latency or 0, millis),
        ],
        "tables": [
            _table("Route", _grouped(tallies, "route__name")),
            _table("Member", _grouped(tallies, "user__username")),
        ],
        "periods": PERIODS,
        "days": days,
        "start": start,
        "chosen": chosen,
        "routes": Route.objects.only("name"),
        "users": User.objects.order_by("username"),
    }
    return render(request, "ledger/usage.html", context)


def _grouped(tallies: QuerySet[Tally], by: str) -> list[Totals]:
    rows = tallies.values_list(by).annotate(*(Sum(name) for name in FIGURES)).order_by(by)
    return [Totals(label, *map(int, figures)) for label, *figures in rows]


def _table(name: str, rows: list[Totals]) -> Json:
    charted = ("used", "cost", "failures", "latency")
    return {
        "name": name,
        "rows": rows,
        "most": {figure: max((getattr(row, figure) or 0 for row in rows), default=0) for figure in charted},
    }


def _chart(
    title: str, figure: str, series: list[Totals], value: Callable[[Totals], int], show: Callable[[int], str]
) -> Json:
    highest, step = max(map(value, series)), 100 / len(series)
    bars = [
        {
            "x": f"{(position + 0.12) * step:.3f}",
            "width": f"{0.76 * step:.3f}",
            "y": f"{100 - height:.2f}",
            "height": f"{height:.2f}",
            "title": f"{row.label:%d %b}: {show(value(row))}",
        }
        for position, row in enumerate(series)
        if value(row) and isinstance(row.label, date) and (height := max(100 * value(row) / highest, 1))
    ]
    return {"title": title, "figure": figure, "bars": bars, "highest": show(highest) if highest else ""}
