"""The pages where admins set up routes, and everyone sees which there are."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect

from planner.allowances import Month
from planner.checkpoints import local_engine_installed
from planner.contracts import CONTRACTS
from planner.db import turn
from planner.forms.routes import RouteForm, preset
from planner.models import AuditEvent, Route
from planner.people import admins_only, is_htmx, person


def index(request: HttpRequest) -> HttpResponse:
    user, month = person(request), Month()
    routes = Route.objects.order_by("archived", "name") if user.is_admin else Route.usable_by(user)
    return render(request, "routes/index.html", {"routes": [(route, month.spent(route)) for route in routes]})


@admins_only
def add(request: HttpRequest) -> HttpResponse:
    kind = request.GET.get("kind", "")
    if kind not in CONTRACTS:
        return render(request, "routes/kinds.html", {"contracts": CONTRACTS.values()})
    return _form(request, preset(kind))


@admins_only
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    return _form(request, get_object_or_404(Route, pk=pk))


@require_POST
@admins_only
def archive(request: HttpRequest, pk: int) -> HttpResponse:
    with turn():
        route = get_object_or_404(Route, pk=pk)
        route.archived = request.POST.get("archived") == "true"
        route.save(update_fields=["archived"])
        AuditEvent.record(person(request), f"{'archived' if route.archived else 'restored'} route {route.name}")
    return redirect("routes")


def _form(request: HttpRequest, route: Route) -> HttpResponse:
    title = route.name
    form = RouteForm(request.POST if request.method == "POST" else None, instance=route)
    if form.is_bound and form.apply(person(request)):
        messages.success(
            request, f"Saved {route.name}." + ("" if route.findings else " Probe it to see what it really does.")
        )
        return HttpResponseClientRedirect(reverse("routes")) if is_htmx(request) else redirect("routes")
    context = {"form": form, "route": route, "title": title, "can_run_here": local_engine_installed()}
    return render(request, "routes/form.html", context)
