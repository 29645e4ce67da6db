"""Confirming and launching a batch, and the buttons of its page."""

import secrets

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from planner import allowances
from planner.compose.following import as_typed
from planner.compose.inputs import WHOLE
from planner.guard.batch import review_batch
from planner.people import person, runners_only
from planner.problems import Refused
from planner.views import plan as plan_page
from runs import housekeeping
from runs.actions import require_manager
from runs.batches import admission, control
from runs.lookups import find_batch
from runs.views.acting import button
from runs.views.batch import LABELS, chosen_filter

TRIAL_ROWS = 5

pause, resume, cancel = (button(action, find_batch) for action in (control.pause, control.resume, control.cancel))
delete = button(housekeeping.delete_batch, find_batch)


@require_POST
@runners_only
def confirm(request: HttpRequest) -> HttpResponse:
    """Shows the whole batch's worst case. Only one of the dialog's own buttons launches."""
    user, composed = person(request), plan_page.composed_from(request)
    if not composed.upload or composed.reading.problems:
        problems = [problem.message for problem in composed.review.errors]
        return render(request, "batch/confirm.html", {"errors": problems or ["The rows are gone. Add them again."]})
    table, action = composed.upload.table, request.POST.get("action")
    typed = request.POST.get("batch_budget", "").strip()
    needed = len(table.rows) * (composed.review.reserved_tokens or 0)
    budget = WHOLE.read(typed) if typed else max(needed, 1)
    problems_found = None
    if action in ("all", "trial"):
        taken = table.part(0, TRIAL_ROWS if action == "trial" else None)
        try:
            key = composed.draft.typed.get("key")
            batch = admission.launch_batch(user, composed.raw, taken, budget, key, composed.upload)
            return HttpResponseClientRedirect(batch.get_absolute_url())
        except Refused as refused:
            problems_found = refused.problems
    snapshot = allowances.snapshot(user)
    found = review_batch(composed.raw, table, budget, snapshot)
    context = {
        "found": found,
        "problems": problems_found or found.review.problems,
        "rows": len(table.rows),
        "needed": needed,
        "typed": typed,
        "trial": review_batch(composed.raw, table.part(0, TRIAL_ROWS), budget, snapshot)
        if table.rows[TRIAL_ROWS:]
        else None,
    }
    return render(request, "batch/confirm.html", context)


@runners_only
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    batch, snapshot = find_batch(pk, with_text=True), allowances.snapshot(person(request))
    raw = as_typed(batch.template, batch.route.spec(), snapshot) | {"route": batch.route.name}
    return plan_page.page(request, raw, snapshot, batch.upload_id, heading=f"New batch from batch {pk}")


@runners_only
def rest(request: HttpRequest, pk: int) -> HttpResponse:
    batch = find_batch(pk, with_text=True)
    require_manager(person(request), batch.owner_id)
    try:
        if request.method == "POST":
            admission.run_rest(person(request), batch)
            return redirect(batch)
        table, found = admission.review_rest(person(request), batch)
    except Refused as refused:
        messages.error(request, str(refused))
        return redirect(batch)
    context = {"batch": batch, "rows": len(table.rows), "found": found, "problems": found.review.problems}
    return render(request, "batch/rest.html", context)


@runners_only
def redraw(request: HttpRequest, pk: int) -> HttpResponse:
    batch, which, typed = find_batch(pk), chosen_filter(request), request.GET.get("cap", "").strip()
    require_manager(person(request), batch.owner_id)
    cap = WHOLE.read(typed) if typed else None
    try:
        if request.method == "POST":
            admission.redraw(person(request), batch, which, cap, request.POST.get("key"))
            return redirect(batch)
        rows, found = admission.review_redraw(person(request), batch, which, cap)
    except Refused as refused:
        messages.error(request, str(refused))
        return redirect(batch)
    context = {"batch": batch, "rows": len(rows), "found": found, "problems": found.review.problems, "typed": typed}
    return render(
        request, "batch/redraw.html", context | {"which": which, "label": LABELS[which], "key": secrets.token_hex(16)}
    )
