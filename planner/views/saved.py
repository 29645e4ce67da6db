"""Plans kept under a name, for oneself or for the team."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from planner.db import turn
from planner.models import SavedPlan
from planner.people import person, runners_only
from planner.views.plan import composed_from


@require_POST
@runners_only
def save(request: HttpRequest) -> HttpResponse:
    composed = composed_from(request)
    name = " ".join(request.POST.get("save_name", "").replace("\0", "").split())
    fault = "" if 0 < len(name) <= 120 else "Give the plan a name of up to 120 characters."
    if composed.reading.problems or composed.review.unsound or not composed.review.plan:
        fault = "Some inputs cannot be read. Fix those first."
    if fault:
        return render(request, "parts/errors.html", {"errors": [fault]})
    # As typed, so that what followed the route still does when the plan is opened.
    values = {"plan": composed.reading.raw, "shared": "save_shared" in request.POST}
    with turn():
        saved, _ = SavedPlan.objects.update_or_create(owner=person(request), name=name, defaults=values)
    messages.success(request, f"Saved “{name}”.")
    return HttpResponseClientRedirect(f"{reverse('plan')}?saved={saved.pk}")


@require_POST
@runners_only
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    saved = get_object_or_404(SavedPlan.visible_to(person(request)), pk=pk)
    if not person(request).may_manage(saved.owner_id):
        raise PermissionDenied("Only its owner or an admin can delete a saved plan.")
    saved.delete()
    messages.success(request, f"Deleted “{saved.name}”.")
    return redirect("plan")
