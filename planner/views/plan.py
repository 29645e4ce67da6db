"""The plan page, and the review that it asks for as the person types."""

import json
import re
import secrets
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from planner import allowances, checkpoints, tables
from planner.compose.draft import Draft, Reading, inputs_for
from planner.compose.following import Composed, compose, followed
from planner.contracts import CONTRACTS
from planner.first_start import EXAMPLE_PROMPT
from planner.guard import Review, Snapshot
from planner.models import Route, SavedPlan, Tally, Team, Upload
from planner.people import person, runners_only
from planner.problems import Problem
from planner.requests import Draws, curl, nonce_for
from planner.selection.checks import CHECKS
from planner.values import Json, pretty, whole

SHOWN_CHARACTERS = 400
STRATEGIES = {"single-request": "One request", "repeated": "Repeated requests", "beam": "Beam search"}
RANKERS = {
    "consensus": "Consensus: the most typical",
    "rubric": "Rubric: points for checks",
    "vote": "Vote on an extracted answer",
    "confidence": "The model's confidence",
    "beam-score": "Beam score",
    "judge": "A judge model",
    "manual": "A person chooses",
    "index-zero": "The only candidate",
}
EXTRACTIONS = {
    "text": "The whole text",
    "json-field": "A JSON field",
    "pattern": "A pattern's last match",
    "last-number": "The last number",
    "boxed": r"The last \boxed{}",
}
RESPONSE_FORMATS = {"": "Text", "json_object": "Any JSON object", "json_schema": "JSON Schema"}
STOPS = {"": "Never: draw them all", "pass": "Once a candidate passes", "vote": "Once the vote cannot be overturned"}
EFFORTS = {"": "Auto"} | {effort: effort for contract in CONTRACTS.values() for effort in contract.efforts}


def new(request: HttpRequest) -> HttpResponse:
    user = person(request)
    if not user.may_run:
        return redirect("runs")
    snapshot = allowances.snapshot(user)
    if saved := whole(request.GET.get("saved")):
        chosen = get_object_or_404(SavedPlan.visible_to(user), pk=saved)
        return page(request, chosen.plan, snapshot, heading=chosen.name, saved=chosen)
    by_id = {route.id: name for name, route in snapshot.routes.items()}
    # The oldest, so that adding a billed route does not make it everyone's default.
    usual = by_id.get(Team.get().default_route_id or 0) or by_id.get(min(by_id, default=0), "")
    route = request.GET.get("route") or usual
    prompt = "" if "batch" in request.GET or Tally.objects.filter(user=user).exists() else EXAMPLE_PROMPT
    count = min(3, snapshot.routes[route].max_candidates) if route in snapshot.routes else 3
    return page(request, {"route": route, "messages": [{"role": "user", "content": prompt}], "count": count}, snapshot)


def page(request: HttpRequest, raw: Json, snapshot: Snapshot, upload: int | None = None, **extra: Any) -> HttpResponse:
    if not snapshot.routes:
        return render(request, "plan/no_routes.html", {"contracts": CONTRACTS.values()})
    draft = Draft.of(raw)
    draft.typed["key"] = secrets.token_hex(16)
    composed = compose(draft, snapshot, Upload.named(person(request), str(upload or "")))
    context = policy_context(draft, snapshot) | review_context(request, composed)
    context |= {
        "strategies": STRATEGIES,
        "profiles": {name: capfirst(name) for name in snapshot.profiles},
        "efforts": EFFORTS,
        "response_formats": RESPONSE_FORMATS,
        "stops": STOPS,
        "saved_plans": SavedPlan.visible_to(person(request)).select_related("owner").defer("plan"),
        "row_formats": tables.FORMATS,
        "expected_example": "{{answer}}",
        "blank_turn": {"prefix": "turn.NEW", "role": "user"},
    }
    return render(request, "plan/page.html", context | extra)


def policy_context(draft: Draft, snapshot: Snapshot) -> Json:
    """For the selection editor, which a finished run shows too."""
    return {
        "draft": draft,
        "typed": draft.typed,
        "routes": {
            name: f"{name} · {CONTRACTS[one.kind].label} · {one.model}" for name, one in snapshot.routes.items()
        },
        "rankers": RANKERS,
        "extractions": EXTRACTIONS,
        "blank_checks": [Draft({}).check_row("check.NEW", kind) for kind in CHECKS],
    }


def composed_from(request: HttpRequest) -> Composed:
    user = person(request)
    return compose(Draft(request.POST), allowances.snapshot(user), Upload.named(user, request.POST.get("upload")))


@require_POST
@runners_only
def review(request: HttpRequest) -> HttpResponse:
    return render(request, "plan/review.html", review_context(request, composed_from(request)))


def review_context(request: HttpRequest, composed: Composed) -> Json:
    found, plan = composed.review, composed.review.plan
    problems = shown_problems(found.problems, composed.reading)
    context: Json = {"review": found, "plan": plan, "problems": problems, "state": {"followed": followed(composed)}}
    context["upload"] = composed.upload
    context["error_count"] = sum(not problem["calm"] and problem["severity"] == "error" for problem in problems)
    if plan and found.route:
        contract = CONTRACTS[found.route.kind]
        context["state"]["offered"] = {
            "strategy": contract.strategies(found.route),
            "reasoning_effort": contract.efforts,
        }
        context["bars"] = _bars(found)
        if found.valid:
            context |= _preview(_draws(request, composed))
    return context


def shown_problems(problems: list[Problem], reading: Reading) -> list[Json]:
    shown = []
    for problem in problems:
        fixes = []
        for fix in problem.fixes:
            changes = inputs_for(fix.set)
            # A budget that follows count × cap goes on following.
            if "total_budget" not in reading.raw and len(changes) > 1:
                changes.pop("total_budget", None)
            fixes.append({"label": fix.label, "inputs": json.dumps(changes)})
        # An input that has not been filled in yet is no mistake.
        calm = problem.code in ("field-required", "column-unused")
        # The page puts the input's label before it, in place of the field's name.
        message = re.sub(r"^“\w+” must", "This must", problem.message)
        name = reading.input_for(problem.field)
        shown.append(vars(problem) | {"input": name, "message": message, "fixes": fixes, "calm": calm})
    return shown


@require_POST
@runners_only
def requests(request: HttpRequest) -> HttpResponse:
    """Every request in full, as commands."""
    composed = composed_from(request)
    if not composed.review.valid:
        return HttpResponse("Fix the plan's problems first.", status=422, content_type="text/plain")
    # Sending these by hand must not use up the ids that Launch will send.
    built = _draws(request, composed).requests(id_prefix="curl-")
    text = "\n\n".join(curl(one) if one.url else pretty(one.body) for one in built)
    return HttpResponse(text + "\n", content_type="text/plain; charset=utf-8")


@runners_only
def download_notice(request: HttpRequest) -> HttpResponse:
    """Apart from the review, because it may ask the model hub."""
    route = Route.usable_by(person(request)).filter(name=request.GET.get("route", "").replace("\0", "")).first()
    context: Json = {}
    local = route and route.contract.engine == "local" and checkpoints.local_engine_installed()
    if route and local and not checkpoints.on_disk(route.model):
        try:
            context = {"route": route, "megabytes": round(checkpoints.download_size(route.model) / 1e6)}
        except checkpoints.Unusable as fault:
            context = {"fault": str(fault)}
    return render(request, "plan/download.html", context)


def _draws(request: HttpRequest, composed: Composed) -> Draws:
    assert composed.review.plan and composed.review.route
    nonce = nonce_for(person(request).pk, composed.draft.typed.get("key"))
    return Draws(composed.review.plan, composed.review.route, nonce)


def _preview(draws: Draws) -> Json:
    first, *_ = draws.plan.slots
    request = draws.request(first)
    others = [draws.draw(slots) for slots in draws.plan.slots[1:]]
    return {"first_request": request, "body": pretty(_shortened(request.body)), "other_requests": others}


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shortened(inner) for inner in value]
    if isinstance(value, str) and len(value) > SHOWN_CHARACTERS:
        return f"{value[:SHOWN_CHARACTERS]}… [{len(value) - SHOWN_CHARACTERS:,} more characters]"
    return value


def _bars(found: Review) -> list[Json]:
    """A bar for each candidate, and the judge, against the budget."""
    plan = found.plan
    if not plan or not found.shares:
        return []
    scale = max(plan.reserved_tokens, 0 if "total_budget" in found.unsound else plan.total_budget)
    bars, start = [], 0
    for size in filter(None, [plan.max_tokens] * plan.count + [plan.judge_cap]):
        name = "over" if start + size > plan.total_budget else "used"
        bars.append({"name": f"{name} cell", "x": f"{100 * start / scale:.2f}", "width": f"{100 * size / scale:.2f}"})
        start += size
    return bars
