"""Past runs: finding, marking, comparing and exporting them."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from planner.models import Route, User
from planner.people import runners_only
from planner.problems import Refused
from planner.values import whole
from runs import exports, history
from runs.lookups import find_run
from runs.models import Batch, Run, Status, Tag
from runs.models.runs import Result
from runs.report import Report
from runs.views import markup

PAGE = 50


def page(request: HttpRequest) -> HttpResponse:
    filters = history.Filters(request.GET)
    runs, older = filters.page(PAGE) if filters.is_valid() else ([], None)
    options = {
        "route": [(name, name) for name in Route.objects.values_list("name", flat=True)],
        "member": [(name, name) for name in User.objects.order_by("username").values_list("username", flat=True)],
        "status": Status.choices,
        "result": Result.choices,
        "tag": [(name, name) for name in Tag.objects.values_list("name", flat=True).distinct()[:200]],
    }
    context = {
        "runs": runs,
        "older": older,
        "selects": [(name, choices, request.GET.get(name, "")) for name, choices in options.items()],
        "filtered": any(request.GET.values()),
        "errors": [f"{name}: {found[0]}" for name, found in filters.errors.items()],
    }
    return render(request, "history/page.html", context)


@require_POST
@runners_only
def mark(request: HttpRequest, pk: int) -> HttpResponse:
    run, starred, tags = find_run(pk), request.POST.get("starred"), request.POST.get("tags")
    try:
        history.mark(run, None if starred is None else starred == "true", None if tags is None else tags.split(","))
    except Refused as refused:
        messages.error(request, f"{refused} You typed: {tags}")
    return redirect(run)


def compare(request: HttpRequest) -> HttpResponse:
    ids = sorted(set(map(whole, request.GET.getlist("run"))) - {0})
    if len(ids) != 2:
        messages.error(request, "Tick exactly two runs to compare.")
        return redirect("runs")
    one, other = map(find_run, ids)
    sides = [
        (
            report,
            [
                (column, markup.rendered(column.candidate.entry(report.run.plan.prefill).text))
                for column in report.columns
            ],
        )
        for report in Report.of_all([one, other])
    ]
    context = {"sides": sides, "one": one, "other": other, "differences": history.differences(one, other)}
    return render(request, "history/compare.html", context)


def download(source: Run | Batch, name: str) -> StreamingHttpResponse:
    try:
        return exports.export(source, name)
    except Refused:
        raise Http404 from None


def export(request: HttpRequest, pk: int, name: str) -> StreamingHttpResponse:
    return download(find_run(pk), name)
