from django.urls import path

from runs.views import acting, choosing, history, probes, reconcile, run, usage

urlpatterns = [
    path("runs", history.page, name="runs"),
    path("runs/launch", acting.create, name="launch"),
    path("runs/<int:pk>", run.page, name="run"),
    path("runs/<int:pk>/events", run.events, name="run-events"),
    path("runs/<int:pk>/diff", run.compare, name="run-diff"),
    path("runs/<int:pk>/cancel", acting.cancel, name="run-cancel"),
    path("runs/<int:pk>/again", acting.again, name="run-again"),
    path("runs/<int:pk>/edit", acting.edit, name="run-edit"),
    path("runs/<int:pk>/delete", acting.delete, name="run-delete"),
    path("runs/<int:pk>/choose", choosing.override, name="run-override"),
    path("runs/<int:pk>/policy", choosing.trial, name="run-trial"),
    path("runs/<int:pk>/candidates/<int:index>/tokens", run.tokens, name="run-tokens"),
    path("runs/<int:pk>/candidates/<int:index>/branch", acting.branch, name="run-branch"),
    path("runs/<int:pk>/candidates/<int:index>/replace", acting.replace, name="run-replace"),
    path("runs/<int:pk>/attempts/<slug:uid>", run.receipt, name="receipt"),
    path("runs/<int:pk>/attempts/<slug:uid>/reply", run.raw_reply, name="raw-reply"),
    path("routes/<int:pk>/probe", probes.page, name="probe"),
    path("routes/models", probes.models, name="route-models"),
    path("reconcile", reconcile.page, name="reconcile"),
    path("usage", usage.page, name="usage"),
]
