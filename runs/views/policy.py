"""Trying another policy on a finished run, or on every row of a batch."""

from collections.abc import Callable
from functools import partial

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect

from planner import allowances
from planner.compose.draft import Draft
from planner.compose.following import with_unreadable
from planner.guard import Review
from planner.people import person, runners_only
from planner.problems import Refused
from planner.selection.policy import Policy
from planner.selection.select import Choice
from planner.values import Json
from planner.views.plan import policy_context, shown_problems
from runs import actions, conclusion
from runs.batches import control
from runs.lookups import find_batch, find_run
from runs.models import Batch, Run


@runners_only
def trial(request: HttpRequest, pk: int) -> HttpResponse:
    run, user = find_run(pk, with_text=True), person(request)
    return _editor(
        request,
        run,
        run.plan.selection,
        review=partial(actions.review_trial, user, run),
        keep=partial(actions.try_policy, user, run),
        preview=lambda policy: conclusion.choose(conclusion.read([pk])[0], policy),
    )


@runners_only
def reselect(request: HttpRequest, pk: int) -> HttpResponse:
    batch, user = find_batch(pk, with_text=True), person(request)
    actions.require_manager(user, batch.owner_id)
    return _editor(
        request,
        batch,
        batch.template.selection,
        review=partial(control.review_reselection, user, batch),
        keep=partial(control.reselect, user, batch),
    )


def _editor(
    request: HttpRequest,
    subject: Run | Batch,
    current: Policy,
    review: Callable[[Json], Review],
    keep: Callable[[Json], object],
    preview: Callable[[Policy], Choice] | None = None,
) -> HttpResponse:
    """Reviews the policy as it is typed. Keeping it, or asking a judge, takes the button."""
    draft = Draft(request.POST) if request.method == "POST" else Draft.of({"selection": current.plain()})
    reading = draft.read()
    raw = {name: value for name, value in reading.raw.get("selection", {}).items() if name != "stop_early"}
    found = with_unreadable(review(raw), reading)
    problems, choice = found.problems, None
    try:
        if found.valid and "keep" in request.POST:
            keep(raw)
            return HttpResponseClientRedirect(subject.get_absolute_url())
        if preview and found.valid and found.plan and not found.judge_route:
            choice = preview(found.plan.selection)
    except Refused as refused:
        problems = refused.problems
    context: Json = {
        "subject": subject,
        "batch": subject if isinstance(subject, Batch) else None,
        "review": found,
        "problems": shown_problems(problems, reading),
        "choice": choice,
        "state": {},
    }
    if request.method == "POST":
        return render(request, "run/trial_result.html", context)
    return render(request, "run/trial.html", policy_context(draft, allowances.snapshot(person(request))) | context)
