"""The attempts that still hold budget, and the form that settles them."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from planner.compose.inputs import WHOLE
from planner.people import person
from planner.problems import Refused, refuse
from planner.route import Usage
from planner.values import plural, whole
from runs import actions
from runs.collector.usage import MOST_TOKENS
from runs.models import Attempt

PAGE = 500


def page(request: HttpRequest) -> HttpResponse:
    holding = Attempt.objects.light().holding().select_related("run__owner").defer("run__frozen_plan", "run__selection")
    if run := whole(request.GET.get("run")):
        holding = holding.filter(run=run)
    attempts, errors = list(holding.order_by("pk")[:PAGE]), []
    # A row's own button settles that row; the ones below the table settle the ticked rows.
    verdict, _, single = request.POST.get("verdict", "").partition(":")
    ticked = {single} if single else set(request.POST.getlist("attempt"))
    if request.method == "POST":
        try:
            chosen = [attempt for attempt in attempts if attempt.uid in ticked]
            if not chosen or verdict not in ("billed", "free"):
                raise refuse("field-required", "Tick the attempts to settle. Somebody may have settled them already.")
            settled = actions.reconcile(person(request), {one.pk: _usage(request, one, verdict) for one in chosen})
            messages.success(request, f"Settled {plural(settled, 'attempt')}.")
            if settled == len(attempts):
                return redirect("run", run) if run else redirect("reconcile")
            # Shown again instead of redirected to, so that what was typed in the other rows stays.
            attempts = [attempt for attempt in attempts if attempt not in chosen]
        except Refused as refused:
            errors = [str(refused)]
    rows = [
        {
            "attempt": attempt,
            "mine": person(request).may_manage(attempt.run.owner_id),
            "ticked": attempt.uid in ticked or attempt.uid in request.POST.getlist("attempt"),
            **{name: request.POST.get(f"{name}-{attempt.uid}", "") for name in ("input", "output")},
        }
        for attempt in attempts
    ]
    return render(request, "ledger/reconcile.html", {"rows": rows, "errors": errors, "total": holding.count()})


def _usage(request: HttpRequest, attempt: Attempt, verdict: str) -> Usage | None:
    if verdict == "free":
        return None
    figures = []
    for name in ("input", "output"):
        text = request.POST.get(f"{name}-{attempt.uid}", "").strip()
        figure = WHOLE.read(text) if text else None
        if isinstance(figure, str) or not 0 <= (figure or 0) < MOST_TOKENS:
            raise refuse(
                "value-invalid", f"The {name} tokens of attempt {attempt.uid[:8]} must be a whole number, 0 or more."
            )
        figures.append(figure)
    return actions.billed_usage(attempt, *figures)
