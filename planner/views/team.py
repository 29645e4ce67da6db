"""Settings for everyone, sampling profiles, and the audit log."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from planner.allowances import Month
from planner.db import turn
from planner.forms.team import ProfileForm, TeamForm
from planner.guard.snapshot import DEFAULT_PROFILE
from planner.models import AuditEvent, Profile, Team
from planner.people import admins_only, person


@admins_only
def settings(request: HttpRequest) -> HttpResponse:
    form = TeamForm(request.POST if request.method == "POST" else None, instance=Team.get())
    if form.is_bound and form.apply(person(request)):
        messages.success(request, "Saved the team's settings.")
        return redirect("team")
    context = {
        "form": form,
        "profiles": Profile.objects.all(),
        "spent": Month().spent(form.instance),
        "default_profile": DEFAULT_PROFILE,
    }
    return render(request, "team/settings.html", context)


@admins_only
def profile(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    form = ProfileForm(request.POST or None, instance=get_object_or_404(Profile, pk=pk) if pk else Profile())
    if form.is_bound and form.apply(person(request)):
        return redirect("team")
    return render(request, "team/profile.html", {"form": form})


@require_POST
@admins_only
def delete_profile(request: HttpRequest, pk: int) -> HttpResponse:
    with turn():
        doomed = get_object_or_404(Profile.objects.exclude(name=DEFAULT_PROFILE), pk=pk)
        AuditEvent.record(person(request), f"deleted profile {doomed.name}")
        doomed.delete()
    return redirect("team")


@admins_only
def audit(request: HttpRequest) -> HttpResponse:
    events = Paginator(AuditEvent.objects.select_related("actor"), 100).get_page(request.GET.get("page"))
    return render(request, "team/audit.html", {"events": events})
