"""A person's own choice, and trying another policy on a finished run."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import salted_hmac
from django_htmx.http import HttpResponseClientRedirect

from planner import allowances
from planner.compose.draft import Draft
from planner.compose.following import with_unreadable
from planner.guard import review_policy
from planner.people import person, runners_only
from planner.problems import Refused
from planner.values import Json
from planner.views.plan import policy_context, shown_problems
from runs import actions, conclusion
from runs.report import Report
from runs.views import markup
from runs.views.run import number, with_text


@runners_only
def override(request: HttpRequest, pk: int) -> HttpResponse:
    run, blind = with_text(pk), "blind" in request.GET
    options: dict[str, Json] = {}
    for column in Report.of(run).columns:
        entry = column.candidate.entry(run.plan.prefill)
        if column.candidate.content or entry.tool_calls:
            # Blind, neither the order nor the form's values give an index away, and twins appear once.
            name = salted_hmac("lineup.blind", f"{pk}/{entry.digest}").hexdigest() if blind else str(column.index)
            options.setdefault(name, {"name": name, "column": column, "html": markup.rendered(entry.text)})
    errors, picked = [], request.POST.get("pick") or str(number(request, "pick", -1))
    if request.method == "POST" and picked not in (*options, "none"):
        errors = ["Pick a candidate, or “None of them”."]
    elif request.method == "POST":
        try:
            index = options[picked]["column"].index if picked in options else None
            actions.override(person(request), run, index, request.POST.get("note", ""), blind)
            return HttpResponseClientRedirect(run.get_absolute_url())
        except Refused as refused:
            errors = [str(refused)]
    shown = [options[name] for name in (sorted(options) if blind else options)]
    context = {"run": run, "options": shown, "blind": blind, "picked": picked, "errors": errors}
    return render(request, "run/override.html", context)


@runners_only
def trial(request: HttpRequest, pk: int) -> HttpResponse:
    """Shows the result as the policy is typed. Keeping it, or asking a judge, takes the button."""
    run, snapshot = with_text(pk), allowances.snapshot(person(request))
    draft = Draft(request.POST) if request.method == "POST" else Draft.of({"selection": run.frozen_plan["selection"]})
    reading = draft.read()
    raw = reading.raw.get("selection", {})
    raw.pop("stop_early", None)
    found = with_unreadable(review_policy(raw, run.plan.but(count=run.count), snapshot), reading)
    problems, choice = found.problems, None
    if found.valid and "keep" in request.POST:
        try:
            actions.try_policy(person(request), run, raw)
            return HttpResponseClientRedirect(run.get_absolute_url())
        except Refused as refused:
            problems = refused.problems
    elif found.valid and found.plan and not found.judge_route:
        choice = conclusion.choose(conclusion.read([pk])[0], found.plan.selection)
    context = {
        "run": run,
        "review": found,
        "problems": shown_problems(problems, reading),
        "choice": choice,
        "state": {},
    }
    if request.method == "POST":
        return render(request, "run/trial_result.html", context)
    return render(request, "run/trial.html", policy_context(draft, snapshot) | context)
