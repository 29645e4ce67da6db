"""Asking a route's server: for its models, and by a probe."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from planner.contracts import CONTRACTS
from planner.forms.routes import RouteForm, preset
from planner.guard.reservation import total_money
from planner.models import Route
from planner.people import admins_only, person
from planner.problems import Refused
from planner.values import whole
from planner.vault import unseal
from runs.models import Probe
from runs.probing.discovery import discover
from runs.probing.start import launch_probe, reviews

FAULTS = {
    None: "The server could not be reached.",
    200: "",
    401: "The server rejected the key.",
    404: "The server has no list of models there. Check the address, which often ends in /v1.",
}


@admins_only
def page(request: HttpRequest, pk: int) -> HttpResponse:
    route = get_object_or_404(Route, pk=pk)
    if (asked := request.POST.get("kind")) in Probe.Kind.values:
        try:
            launch_probe(person(request), route, str(asked))
        except Refused as refused:
            messages.error(request, str(refused))
        return redirect("probe", pk)
    cards = []
    for kind in Probe.Kind.values:
        shares = [share for found in reviews(person(request), route, kind).values() for share in found.shares]
        latest = route.probes.filter(kind=kind).order_by("pk").last()
        cards.append(
            {
                "kind": kind,
                "requests": len(shares),
                "tokens": sum(share.tokens for share in shares),
                "money": total_money(shares),
                "latest": latest,
                "ended": latest and latest.runs.exclude(finished_at=None).count(),
            }
        )
    running = route.probes.filter(results=None).exists()
    return render(request, "routes/probe.html", {"route": route, "cards": cards, "running": running})


@require_POST
@admins_only
def models(request: HttpRequest) -> HttpResponse:
    """For the route's form as it stands, saved or not."""
    if request.GET.get("kind") not in CONTRACTS:
        raise Http404
    route = Route.objects.filter(pk=whole(request.GET.get("route"))).first() or preset(request.GET["kind"])
    form = RouteForm(request.POST, instance=route)
    faults = [
        form.errors[name][0]
        for name in ("base_url", "api_key", "secret_headers", "ca_certificate")
        if name in form.errors
    ]
    if faults or not route.base_url:
        return render(request, "routes/models.html", {"fault": faults[0] if faults else "This route has no server."})
    found = discover(route.contract, route.base_url, unseal(route.sealed), route.ca_certificate)
    fault = FAULTS.get(found["status"], f"The server answered {found['status']} when asked for its models.")
    return render(request, "routes/models.html", {"fault": fault, "names": sorted(found["models"])})
