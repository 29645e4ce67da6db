"""The attempts that still hold budget, and the form that settles them."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from planner.compose.inputs import WHOLE
from planner.people import person
from planner.problems import Refused, refuse
from planner.route import Usage
from planner.values import listing, plural, whole
from runs import actions
from runs.collector.usage import MOST_TOKENS
from runs.models import Attempt

PAGE = 500


def page(request: HttpRequest) -> HttpResponse:
    holding = Attempt.objects.light().holding().select_related("run__owner").defer("run__frozen_plan", "run__selection")
    if run := whole(request.GET.get("run")):
        holding = holding.filter(run=run)
    attempts, errors, doubted = list(holding.order_by("pk")[:PAGE]), [], False
    # A row's own button settles that row; the ones below the table settle the ticked rows.
    verdict, _, single = request.POST.get("verdict", "").partition(":")
    ticked = {single} if single else set(request.POST.getlist("attempt"))
    if request.method == "POST":
        try:
            chosen = [attempt for attempt in attempts if attempt.uid in ticked]
            if not chosen or verdict not in ("billed", "free"):
                raise refuse("field-required", "Tick the attempts to settle. Somebody may have settled them already.")
            billed = {one.pk: _usage(request, one, verdict) for one in chosen}
            over = [one.uid[:8] for one in chosen if _above_reservation(one, billed[one.pk])]
            if doubted := bool(over and "above" not in request.POST):
                message = f"That is more than attempt {listing(over)} reserved. Correct it, or confirm it below."
                raise refuse("value-invalid", message)
            settled = actions.reconcile(person(request), billed)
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
    context = {"rows": rows, "errors": errors, "doubted": doubted, "total": holding.count()}
    return render(request, "ledger/reconcile.html", context)


def _above_reservation(attempt: Attempt, usage: Usage | None) -> bool:
    """Possible, but far more often a slip of the finger."""
    return usage is not None and attempt.exceeded_by(usage.output, attempt.spec.cost(usage) or 0)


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
