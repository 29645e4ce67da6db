"""A batch's progress and results."""

import secrets
from collections import defaultdict

from django.db.models.functions import Substr
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from planner import placeholders
from planner.people import person
from planner.route import NANO
from planner.tables.table import key
from planner.values import Json, whole
from runs import exports
from runs.batches import admission, results
from runs.lookups import find_batch
from runs.models import Batch, Candidate, Row
from runs.paging import NEWEST, paged
from runs.views.history import download

PAGE = 25
SHOWN_CHARACTERS = 600
LABELS = {"all": "All", "no-winner": "No winner", "disagreement": "Disagreement", "failure": "Failure"}
ACCURACY = {"single_draw": "A single draw", "selection": "The selection", "best_possible": "The best possible pick"}


def chosen_filter(request: HttpRequest) -> str:
    return asked if (asked := request.GET.get("filter", "")) in results.FILTERS else "all"


def index(request: HttpRequest) -> HttpResponse:
    batches = Batch.objects.select_related("owner").defer("frozen_plan").order_by("-pk")
    found, older = paged(batches.filter(pk__lt=whole(request.GET.get("before"), NEWEST)), PAGE)
    return render(request, "batch/index.html", {"batches": found, "older": older})


def page(request: HttpRequest, pk: int) -> HttpResponse:
    batch, which = find_batch(pk), chosen_filter(request)
    statistics = results.statistics(batch)
    context: Json = {
        "batch": batch,
        "statistics": statistics,
        "chart": _chart(statistics["pass_at_k"]),
        "accuracy": [(label, (statistics["accuracy"] or {}).get(name)) for name, label in ACCURACY.items()],
        "which": which,
        "filters": [(name, label, statistics["counts"][name]) for name, label in LABELS.items()],
        "matching": statistics["counts"][which],
        "may_manage": person(request).may_manage(batch.owner_id),
        "formats": exports.FORMATS,
        "key": secrets.token_hex(16),
        "more_rows": 0 if batch.live else admission.rows_left_out(batch),
    }
    if not batch.erased_at:
        rows = results.filtered(batch, which).select_related("run").defer("run__frozen_plan")
        shown, after = paged(rows.filter(number__gt=whole(request.GET.get("after"))), PAGE, lambda row: row.number)
        context |= {"rows": _shown(batch, shown), "next": after}
    return render(request, "batch/page.html", context)


def _shown(batch: Batch, rows: list[Row]) -> list[Json]:
    candidates = defaultdict(list)
    stored = Candidate.objects.filter(run__in=[row.run_id for row in rows]).annotate(
        start=Substr("content", 1, SHOWN_CHARACTERS)
    )
    for candidate in stored.defer("content", "reasoning").order_by("index"):
        candidates[candidate.run_id].append(candidate)
    plan = batch.plan
    used = {key(name) for name in placeholders.prompt_names(plan)}
    shown = []
    for row in rows:
        verdicts = (
            {verdict["index"]: verdict for verdict in row.run.selection["verdicts"]}
            if row.run and row.run.selection
            else {}
        )
        shown.append(
            {
                "row": row,
                "prompt": " · ".join(
                    cell[:300]
                    for name, cell in zip(batch.columns, row.cells, strict=True)
                    if cell and key(name) in used
                ),
                "expected": plan.expected and placeholders.filler(batch.columns, row.cells)(plan.expected.expected),
                "candidates": [(one, verdicts.get(one.index, {})) for one in candidates[row.run_id or 0]],
            }
        )
    return shown


def _chart(points: list[Json] | None) -> Json | None:
    """Cost rises in step with k, so one axis carries both."""
    if not points:
        return None
    step = 100 / len(points)
    bars = [
        point
        | {
            "x": f"{(at + 0.2) * step:.2f}",
            "middle": f"{(at + 0.5) * step:.2f}",
            "width": f"{0.6 * step:.2f}",
            "top": f"{100 - 100 * point['pass']:.2f}",
            "height": f"{100 * point['pass']:.2f}",
            "right_at": None if point["right"] is None else f"{100 - 100 * point['right']:.2f}",
            "money": None if point["usd_a_row"] is None else round(point["usd_a_row"] * NANO),
        }
        for at, point in enumerate(points)
    ]
    return {"bars": bars, "graded": points[0]["right"] is not None}


def export(request: HttpRequest, pk: int, name: str) -> StreamingHttpResponse:
    return download(find_batch(pk), name)
