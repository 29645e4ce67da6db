"""Past runs."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from runs.models import Run
from runs.views.run import number

PAGE = 50


def page(request: HttpRequest) -> HttpResponse:
    runs = Run.objects.select_related("owner").defer("frozen_plan", "selection", "warnings").order_by("-pk")
    if before := number(request, "before"):
        runs = runs.filter(pk__lt=before)
    found = list(runs[: PAGE + 1])
    return render(
        request, "history/page.html", {"runs": found[:PAGE], "older": found[PAGE - 1].pk if found[PAGE:] else None}
    )
