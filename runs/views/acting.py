"""Launching, and the buttons of the run page."""

from collections.abc import Callable
from dataclasses import replace as changed
from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from planner import allowances
from planner.compose.draft import Draft
from planner.compose.following import as_typed, compose
from planner.people import person, runners_only
from planner.problems import Refused
from planner.values import Json, whole
from planner.views import plan as plan_page
from runs import actions, housekeeping
from runs.evidence import branch_text
from runs.launch import launch, launch_reviewed
from runs.lookups import find_candidate, find_run
from runs.models import Run


def button(action: Callable[..., Any], find: Callable[[int], Any] = find_run) -> Callable[..., HttpResponse]:
    """A POST that acts on a run, or a batch, and goes back to it, saying why if it was refused."""

    @require_POST
    @runners_only
    @wraps(action)
    def view(request: HttpRequest, pk: int, **arguments: Any) -> HttpResponse:
        subject = find(pk)
        try:
            action(person(request), subject, **arguments)
        except Refused as refused:
            messages.error(request, str(refused))
        return redirect(subject)

    return view


cancel, replace, delete = button(actions.cancel), button(actions.replace), button(housekeeping.delete)
reopen = button(actions.reopen)


@require_POST
@runners_only
def create(request: HttpRequest) -> HttpResponse:
    user = person(request)
    composed = compose(Draft(request.POST), allowances.snapshot(user))
    try:
        run = launch_reviewed(user, composed.raw, composed.review, composed.draft.typed.get("key"))
    except Refused as refused:
        composed.review = changed(composed.review, problems=refused.problems)
        return render(request, "plan/review.html", plan_page.review_context(request, composed))
    return HttpResponseClientRedirect(run.get_absolute_url())


@require_POST
@runners_only
def again(request: HttpRequest, pk: int) -> HttpResponse:
    run = find_run(pk, with_text=True)
    try:
        return redirect(launch(person(request), _copy(run), request.POST.get("key")))
    except Refused:
        messages.error(request, "This plan can no longer run as it is. Its problems are marked below.")
        return redirect("run-edit", pk)


@runners_only
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    run, cap = find_run(pk, with_text=True), whole(request.GET.get("cap"))
    changes: Json = {"max_tokens": cap, "total_budget": None} if cap > 0 else {}
    if "route" in request.GET:
        # The same cap, so that the two can be compared.
        changes |= {"route": request.GET["route"], "max_tokens": run.plan.max_tokens}
    return _plan_page(request, run, changes)


@runners_only
def branch(request: HttpRequest, pk: int, index: int) -> HttpResponse:
    candidate = find_candidate(pk, index)
    prefill = branch_text(candidate, whole(request.GET.get("piece")), whole(request.GET.get("alternative"), -1))
    if prefill is None:
        raise Http404
    # A grammar would start over instead of going on from here.
    changes = {"prefill": prefill, "response_format": None}
    return _plan_page(request, candidate.run, changes, heading=f"Branch from candidate {index} of run {pk}")


def _copy(run: Run) -> Json:
    # By id, since the route may have been renamed. A seed is in the plan only if somebody typed it.
    return run.frozen_plan | {"route": run.route.name, "parent": run.pk}


def _plan_page(request: HttpRequest, run: Run, changes: Json, heading: str = "") -> HttpResponse:
    snapshot = allowances.snapshot(person(request))
    raw = as_typed(run.plan, run.route.spec(), snapshot) | {"route": run.route.name, "parent": run.pk} | changes
    return plan_page.page(request, raw, snapshot, heading=heading or f"New plan from run {run.pk}")
