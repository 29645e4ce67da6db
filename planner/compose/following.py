"""What the page supplies where nothing is typed. The API supplies none of it: a program states its budget."""

from dataclasses import dataclass, replace

from planner import placeholders
from planner.compose.draft import Draft, Reading, inputs_for
from planner.contracts import CONTRACTS
from planner.guard import Review, Snapshot, review
from planner.guard.batch import column_problems
from planner.guard.resolve import resolve
from planner.models import Upload
from planner.plan import KNOBS, MAX_BUDGET, Plan, Sampling
from planner.route import RouteSpec
from planner.selection.rankers.judge import Judge
from planner.values import Json

ALTERNATIVES = 5


@dataclass
class Composed:
    draft: Draft
    reading: Reading
    raw: Json
    review: Review
    # A batch's rows.
    upload: Upload | None = None


def compose(draft: Draft, snapshot: Snapshot, upload: Upload | None = None) -> Composed:
    reading = draft.read()
    raw = dict(reading.raw)
    route = snapshot.routes.get(raw.get("route", ""))
    raw.setdefault("max_tokens", route.default_cap if route else 512)
    raw.setdefault("total_budget", _budget(raw))
    if "top_logprobs" in raw or raw.get("selection", {}).get("rank_by") == "confidence":
        raw.setdefault("logprobs", True)
    unasked = "logprobs" not in raw and route is not None and bool(CONTRACTS[route.kind].has_logprobs(route))
    scored = {"logprobs": True, "top_logprobs": ALTERNATIVES} | raw if unasked or raw.get("logprobs") else raw
    found = review(scored, snapshot)
    # Probabilities that nobody asked for must not be the cause of a problem.
    if unasked and any(problem.field in ("logprobs", "top_logprobs") for problem in found.problems):
        scored, found = raw, review(raw, snapshot)
    # While typing, the first row stands for the rest. The confirmation looks at every one.
    if upload and found.plan and "messages" not in found.unsound:
        first = placeholders.filled(found.plan, placeholders.filler(upload.columns, upload.first_row))
        found = replace(found, plan=first, problems=[*found.problems, *column_problems(found.plan, upload.columns)])
    return Composed(draft, reading, scored, with_unreadable(found, reading), upload)


def with_unreadable(found: Review, reading: Reading) -> Review:
    """An input that could not be read is missing from the plan, and the guard need not say so too."""
    unreadable = {problem.field for problem in reading.problems}
    others = [
        problem
        for problem in found.problems
        if not unreadable & {reading.input_for(problem.field), f"{problem.field}.json_schema"}
    ]
    return replace(found, problems=[*reading.problems, *others])


def _budget(raw: Json) -> int:
    judge = raw.get("selection", {}).get("judge")
    figures = raw.get("count"), raw["max_tokens"], judge.get("max_tokens", Judge(route="").max_tokens) if judge else 0
    if not all(isinstance(figure, int) for figure in figures):
        return MAX_BUDGET
    count, cap, judge_cap = figures
    return needed if 0 < (needed := count * cap + judge_cap) < MAX_BUDGET else MAX_BUDGET


def followed(composed: Composed) -> dict[str, str]:
    """What each input stands for while it is empty."""
    plan, route = composed.review.plan, composed.review.route
    if not plan or not route:
        return {}
    contract = CONTRACTS[route.kind]
    values = inputs_for(plan.plain() | {"messages": None, "tools": None, "extra_body": None, "response_format": None})
    shown = {name: values.get(name, "") for name in ("strategy", "sampling.num_beams", "timeout_seconds")}
    for knob in KNOBS:
        limits = contract.ranges.get(knob)
        usable = limits and (plan.strategy != "beam" or knob == "repetition_penalty")
        neutral = (
            "default" if not limits or limits.neutral is None else "off" if knob == "top_k" else f"{limits.neutral:g}"
        )
        shown[f"sampling.{knob}"] = (values.get(f"sampling.{knob}") or neutral) if usable else "n/a"
    switch = {True: "on", False: "off", None: "the model's default"}
    return shown | {
        "max_tokens": f"{route.default_cap:,}",
        "total_budget": f"{needed:,}" if (needed := composed.review.reserved_tokens) else "",
        "sampling.seed": "random" if contract.takes_seed else "n/a",
        "top_logprobs": str(plan.top_logprobs or 0) if plan.logprobs else "off",
        "thinking": f"Route's: {switch[route.default_thinking]}",
        "logprobs": f"Auto: {switch[bool(plan.logprobs)]}",
        "stream": f"Auto: {switch[plan.stream]}",
    }


def as_typed(plan: Plan, route: RouteSpec, snapshot: Snapshot) -> Json:
    """A frozen plan without the values that it would follow anyway, so that they keep following when it is edited."""
    raw = plan.plain()
    bare = plan.but(sampling=Sampling(profile=plan.sampling.profile), stream=None, thinking=None, timeout_seconds=None)
    usual: Json = resolve(bare, route, snapshot).plain() | {
        "strategy": resolve(bare.but(strategy=None), route, snapshot).strategy,
        "total_budget": plan.reserved_tokens,
        "max_tokens": route.default_cap,
    }
    raw["sampling"] = {
        name: value
        for name, value in raw["sampling"].items()
        if name not in KNOBS or usual["sampling"].get(name) != value
    }
    for name in ("strategy", "stream", "thinking", "timeout_seconds", "total_budget", "max_tokens"):
        if raw.get(name) == usual.get(name):
            raw.pop(name, None)
    if plan.logprobs and plan.top_logprobs == ALTERNATIVES and CONTRACTS[route.kind].has_logprobs(route):
        del raw["logprobs"], raw["top_logprobs"]
    elif plan.logprobs:
        raw["top_logprobs"] = plan.top_logprobs or 0
    elif CONTRACTS[route.kind].has_logprobs(route) and plan.strategy != "beam":
        raw["logprobs"] = False
    if plan.sampling.profile not in snapshot.profiles:
        raw["sampling"].pop("profile", None)
    return raw
