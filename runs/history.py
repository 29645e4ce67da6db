"""Finding past runs, marking them, and telling two apart."""

import json
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.utils import timezone

from planner.db import turn
from planner.problems import refuse
from planner.selection.json_text import dotted, leaves
from planner.values import Json, excerpt
from runs import search
from runs.collector.text import storable
from runs.models import Run, Status, Tag
from runs.models.runs import LISTED, Result
from runs.paging import NEWEST, paged

MOST_TAGS = 20
# Runs whose order by id and by time may differ, because their machines' clocks do.
SKEW = 1000
# These differ between any two runs, or say nothing of what was drawn.
IGNORED = {"plan.parent", "plan.route", "route.id", "route.default_cap", "route.max_candidates"}


class Filters(forms.Form):
    """Read from the query string, for the page and the API alike."""

    q = forms.CharField(required=False, max_length=500)
    route = forms.CharField(required=False)
    member = forms.CharField(required=False)
    status = forms.ChoiceField(required=False, choices=Status)
    result = forms.ChoiceField(required=False, choices=Result)
    tag = forms.CharField(required=False)
    starred = forms.BooleanField(required=False)
    since = forms.DateField(required=False)
    until = forms.DateField(required=False)
    batch = forms.IntegerField(required=False, min_value=1, max_value=NEWEST)
    before = forms.IntegerField(required=False, min_value=1, max_value=NEWEST)

    def page(self, size: int) -> tuple[list[Run], int | None]:
        """The newest runs that match, and the `before` of the next page."""
        ids = self._runs().order_by("-pk").values_list("pk", flat=True)
        matches = search.matching(self.cleaned_data["q"], self.cleaned_data["before"] or NEWEST)
        searched = (pk for some in matches for pk in ids.filter(pk__in=some))
        found, older = paged(list(islice(searched, size + 1)) if self.cleaned_data["q"] else ids, size, int)
        runs = Run.objects.filter(pk__in=found).select_related("owner").prefetch_related("tags")
        return list(runs.defer("frozen_plan", "selection", "warnings").order_by("-pk")), older

    def _runs(self) -> QuerySet[Run]:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        lookups = {"route": "route__name", "member": "owner__username", "tag": "tags__name", "before": "pk__lt"}
        lookups |= {name: name for name in ("status", "result", "starred", "batch")}
        runs = Run.objects.filter(**{lookups[name]: value for name, value in given.items() if name in lookups})
        # Ids rise with time, so a date also bounds them, and the walk down the ids need not pass every newer run.
        by_time = Run.objects.order_by("created_at").values_list("pk", flat=True)
        if "since" in given:
            start = _start_of(given["since"])
            runs = runs.filter(
                created_at__gte=start, pk__gte=(by_time.filter(created_at__gte=start).first() or NEWEST) - SKEW
            )
        if "until" in given:
            end = _start_of(given["until"]) + timedelta(days=1)
            runs = runs.filter(created_at__lt=end, pk__lte=(by_time.filter(created_at__lt=end).last() or 0) + SKEW)
        return runs if given.keys() & {"q", "tag", "starred", "batch"} else runs.filter(LISTED)


def _start_of(day: date) -> datetime:
    return timezone.make_aware(datetime.combine(min(max(day, date(2000, 1, 1)), date(9000, 1, 1)), time()))


def mark(run: Run, starred: bool | None, tags: list[str] | None) -> None:
    names = list(dict.fromkeys(filter(None, (" ".join(storable(tag).lower().split()) for tag in tags or []))))
    if len(names) > MOST_TAGS or any(len(name) > 40 for name in names):
        raise refuse("value-invalid", f"A run takes {MOST_TAGS} tags of 40 characters at most.", "tags")
    with turn():
        if starred is not None:
            Run.objects.filter(pk=run.pk).update(starred=starred)
        if tags is not None:
            run.tags.all().delete()
            Tag.objects.bulk_create(Tag(run=run, name=name) for name in names)


@dataclass(frozen=True)
class Difference:
    path: str
    before: str | None
    after: str | None


def differences(one: Run, other: Run) -> list[Difference]:
    """In what was frozen: the plan, the route and what the engine said of itself."""
    ours, theirs = _facts(one), _facts(other)
    changed = [path for path in ours | theirs if path not in IGNORED and ours.get(path) != theirs.get(path)]
    return [Difference(path, *(_shown(facts, path) for facts in (ours, theirs))) for path in changed]


def _facts(run: Run) -> Json:
    frozen = {"plan": run.frozen_plan, "route": run.frozen_route, "engine": run.engine}
    return {dotted(path): value for path, value in leaves(frozen) if value not in ({}, [])}


def _shown(facts: dict[str, Any], path: str) -> str | None:
    if path not in facts:
        return None
    return excerpt(facts[path], 2000) if isinstance(facts[path], str) else json.dumps(facts[path])
