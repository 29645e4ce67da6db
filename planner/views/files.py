"""Files on the plan page: rows for a batch, and the plan itself in and out."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from planner import allowances, tables
from planner.compose.importing import imported
from planner.models import Upload
from planner.people import is_htmx, person, runners_only
from planner.problems import Refused
from planner.values import pretty, whole
from planner.views.plan import composed_from, page


@require_POST
@runners_only
def rows(request: HttpRequest) -> HttpResponse:
    file, form, header = (
        request.FILES.get("file"),
        request.POST.get("format", ""),
        request.POST.get("header_row", "").strip(),
    )
    data = file.read(tables.MAX_BYTES + 1) if file else request.POST.get("pasted", "").encode()
    name = (file.name or "") if file else ""
    # Each reading replaces the last, or copies would outlive the batch's deletion.
    if earlier := Upload.named(person(request), request.POST.get("upload")):
        Upload.objects.filter(pk=earlier.pk, launched=False).only("pk").delete()
    try:
        if header and not whole(header):
            raise tables.Unreadable("The header's row is a number, such as 3.")
        how = form if form in tables.FORMATS else "auto"
        table = tables.read(data, name, how, whole(header) or None, request.POST.get("sheet", "").strip())
        upload = Upload.of(person(request), name or "Pasted rows", table)
        upload.save()
        context: dict[str, object] = {"upload": upload}
    except tables.Unreadable as fault:
        context = {"errors": [str(fault)] if data else []}
    return render(request, "plan/rows.html", context)


@require_POST
@runners_only
def export(request: HttpRequest) -> HttpResponse:
    composed = composed_from(request)
    if composed.reading.problems:
        return HttpResponse("Some inputs cannot be read. Fix those first.", status=422, content_type="text/plain")
    return HttpResponse(
        (pretty(composed.raw) + "\n").encode(errors="backslashreplace"), content_type="application/json"
    )


@require_POST
@runners_only
def import_(request: HttpRequest) -> HttpResponse:
    """Asked twice: through htmx, so that a mistake leaves the draft alone, and then for the new page."""
    snapshot = allowances.snapshot(person(request))
    try:
        raw = imported(request.POST.get("text", "").replace("\r\n", "\n"), snapshot)
    except Refused as refused:
        errors = [
            f"{problem.field}: {problem.message}" if problem.field else problem.message for problem in refused.problems
        ]
        return render(request, "parts/errors.html", {"errors": errors})
    if is_htmx(request):
        return trigger_client_event(HttpResponse(), "importable")
    return page(request, raw, snapshot, heading="Imported plan", imported=True)
