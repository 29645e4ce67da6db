"""The run page and its parts."""

import secrets

from asgiref.sync import sync_to_async
from django.db import connection
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, render

from planner import blobs
from planner.contracts import CONTRACTS
from planner.guard.features import THINKING_CAP
from planner.models import Route
from planner.people import person
from planner.values import Json, dumps, whole
from runs import diff, exports, history
from runs.evidence import evidence, token_outline
from runs.live import READER, Viewer
from runs.lookups import find_attempt, find_candidate, find_run
from runs.models import Run
from runs.report import Column, Report
from runs.views import markup

SHOWN_REPLY = 200_000


def page(request: HttpRequest, pk: int) -> HttpResponse:
    run = find_run(pk)
    report = Report.of(run)
    context = {
        "run": run,
        "report": report,
        "contract": CONTRACTS[run.spec.kind],
        "may_manage": person(request).may_manage(run.owner_id),
        "formats": exports.FORMATS,
        "tags": list(run.tags.values_list("name", flat=True)),
        "key": secrets.token_hex(16),
        # A judge can be asked after the run has ended.
        "watching": run.live or run.due_at is not None or any(attempt.open for attempt in report.attempts),
    }
    if not run.erased_at:
        shown = [_shown(run, column) for column in report.columns]
        context |= {
            "columns": shown,
            "duplicates": sum(one["folded"] for one in shown),
            "roomier_cap": _roomier_cap(run, report.columns),
            "rejected": [column for column in report.columns if column.verdict.get("verdict") == "rejected"],
            "children": run.children.only("pk", "parent").order_by("pk")[:20],
        }
        if not run.live:
            context["other_routes"] = (
                Route.usable_by(person(request)).exclude(pk=run.route_id).values_list("name", flat=True)[:8]
            )
            if run.parent and not run.parent.erased_at:
                context |= {"parent": run.parent, "differences": history.differences(run.parent, run)}
    return render(request, "run/page.html", context)


def _shown(run: Run, column: Column) -> Json:
    candidate = column.candidate
    text = (run.plan.prefill or "") + candidate.content if candidate.content else ""
    spans = [finding["span"] for finding in column.verdict.get("findings", []) if finding["span"]]
    twins = [column.index, *column.identical_to]
    thought, total = len(candidate.reasoning), len(candidate.reasoning) + len(candidate.content)
    counted = column.attempt.reasoning_tokens if len(column.attempt.slots) == 1 else None
    return {
        "column": column,
        "candidate": candidate,
        "html": "" if column.live else markup.rendered(text),
        "message": {"content": text, "tool_calls": candidate.tool_calls},
        "raw": markup.marked(text, spans),
        # Of identical candidates, the chosen one stands for the rest, or else the first.
        "folded": column.index != (run.chosen if run.chosen in twins else min(twins)),
        "thinking_tokens": counted,
        "thinking_share": thought / total if total else 0,
    }


def _roomier_cap(run: Run, columns: list[Column]) -> int | None:
    """A cap that should fit, where one was hit and the route allows more."""
    cut = [column.candidate for column in columns if column.candidate.finish_reason == "length"]
    if not cut:
        return None
    cap, spec = run.plan.max_tokens, run.spec
    wanted = max(cap * 4, THINKING_CAP if any(candidate.reasoning for candidate in cut) else 256)
    prompt = max(column.attempt.input_tokens or 0 for column in columns)
    context = spec.context or int(run.engine.get("context") or 0)
    limits = [spec.max_cap, CONTRACTS[spec.kind].max_cap, context and context - prompt]
    most = min([wanted, *filter(None, limits)])
    return most if most > cap else None


async def events(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    await sync_to_async(_exists_then_let_go)(pk)
    viewer = Viewer(pk, whole(request.headers.get("Last-Event-ID")), whole(request.GET.get("revision"), -1))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(READER.stream(viewer), content_type="text/event-stream", headers=headers)


def _exists_then_let_go(pk: int) -> None:
    """A stream can stay open for an hour, and must not keep a database connection for it."""
    get_object_or_404(Run.objects.only("pk"), pk=pk)
    connection.close()


def tokens(request: HttpRequest, pk: int, index: int) -> HttpResponse:
    candidate = find_candidate(pk, index)
    if "alternatives" in request.GET:
        return HttpResponse(blobs.unpack(candidate.alternatives), content_type="application/jsonl")
    return HttpResponse(dumps(token_outline(candidate)), content_type="application/json")


def compare(request: HttpRequest, pk: int) -> HttpResponse:
    run = find_run(pk, with_text=True)
    entries = {one.index: one.entry(run.plan.prefill) for one in run.candidates.order_by("index")}
    first = whole(request.GET.get("left"), run.chosen or 0)
    left = entries.get(first)
    if not left:
        return render(request, "run/diff.html", {"run": run})
    unlike = (index for index, entry in entries.items() if entry.digest != left.digest and entry.text)
    right = entries.get(whole(request.GET.get("right"), next(unlike, (first + 1) % len(entries)))) or left
    fields = diff.by_field(left, right)
    sides = [] if fields else list(zip((left, right), diff.by_word(left.text, right.text), strict=True))
    context = {"run": run, "indices": list(entries), "left": left, "right": right, "fields": fields, "sides": sides}
    return render(request, "run/diff.html", context)


def receipt(request: HttpRequest, pk: int, uid: str) -> HttpResponse:
    attempt = find_attempt(pk, uid)
    context: Json = evidence(attempt) | {"attempt": attempt, "run": attempt.run, "limit": SHOWN_REPLY}
    context["sent"] = context.pop("request")
    return render(request, "run/receipt.html", context | {"shown_reply": (context["reply"] or "")[:SHOWN_REPLY]})


def raw_reply(request: HttpRequest, pk: int, uid: str) -> HttpResponse:
    reply = blobs.unpack(find_attempt(pk, uid).reply)
    headers = {"Content-Disposition": f'attachment; filename="{uid}.txt"'}
    return HttpResponse(reply, content_type="text/plain; charset=utf-8", headers=headers)
