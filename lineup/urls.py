from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, JsonResponse
from django.urls import include, path

from lineup.api import api
from planner.db import OUTAGE
from runs.models import Heartbeat


@login_not_required
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        return JsonResponse({"status": "ok", "workers": Heartbeat.alive().count()})
    except OUTAGE:
        return JsonResponse({"status": "the database is unreachable"}, status=503)


urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("api/v1/", api.urls),
    path("", include("planner.urls")),
    path("", include("runs.urls")),
]
