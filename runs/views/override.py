"""A person's own choice among a run's candidates."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import salted_hmac
from django_htmx.http import HttpResponseClientRedirect

from planner.people import person, runners_only
from planner.problems import Refused
from planner.values import Json
from runs import actions
from runs.lookups import find_run
from runs.report import Report
from runs.views import markup


@runners_only
def page(request: HttpRequest, pk: int) -> HttpResponse:
    run, blind = find_run(pk, with_text=True), "blind" in request.GET
    options: dict[str, Json] = {}
    for column in Report.of(run).columns:
        entry = column.candidate.entry(run.plan.prefill)
        if column.candidate.content or entry.tool_calls:
            # Blind, neither the order nor the form's values give an index away, and twins appear once.
            name = salted_hmac("lineup.blind", f"{pk}/{entry.digest}").hexdigest() if blind else str(column.index)
            options.setdefault(name, {"name": name, "column": column, "html": markup.rendered(entry.text)})
    errors, picked = [], request.POST.get("pick") or request.GET.get("pick")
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
