"""Fill in what a plan leaves to its route and profile, so that the frozen plan says all that is sent."""

from planner.contracts import CONTRACTS
from planner.guard.snapshot import DEFAULT_PROFILE, Snapshot
from planner.plan import MAX_DEADLINE, Plan
from planner.route import RouteSpec
from planner.selection.rankers.judge import Judge
from planner.values import Json

DEFAULT_DEADLINE = 600
# A large cap gets the time that this slow an engine would need for it.
SLOWEST_TOKENS_A_SECOND = 10


def resolve(plan: Plan, route: RouteSpec, snapshot: Snapshot) -> Plan:
    contract = CONTRACTS[route.kind]
    usual = contract.default_strategy in contract.strategies(route) and not plan.selection.stop_early
    strategy = plan.strategy or (contract.default_strategy if usual else "repeated")
    would_mix = strategy == "single-request" and plan.count > 1 and not route.streams_are_indexed
    sampling = plan.sampling
    if strategy == "beam":
        beams = max(plan.count, 4) if sampling.num_beams is None else sampling.num_beams
        sampling = sampling.model_copy(update={"num_beams": beams})
    elif sampling.profile is not None or DEFAULT_PROFILE in snapshot.profiles:
        name = sampling.profile or DEFAULT_PROFILE
        sampling = sampling.model_copy(update=snapshot.profiles.get(name, {}) | sampling.knobs() | {"profile": name})
    thinking = plan.thinking
    if thinking is None:
        thinking = True if plan.reasoning_effort else route.default_thinking
    return plan.but(
        strategy=strategy,
        sampling=sampling,
        thinking=thinking,
        stream=(strategy != "beam" and not would_mix) if plan.stream is None else plan.stream,
        timeout_seconds=plan.timeout_seconds or deadline_for(plan.max_tokens),
    )


def deadline_for(cap: int) -> float:
    return float(min(max(DEFAULT_DEADLINE, cap // SLOWEST_TOKENS_A_SECOND), MAX_DEADLINE))


def judge_plan(judge: Judge, route: RouteSpec, messages: list[Json]) -> Plan:
    """The judge's one request. Greedy, so that its verdict owes nothing to chance."""
    plan = {
        "route": route.name,
        "messages": messages,
        "count": 1,
        "max_tokens": judge.max_tokens,
        "total_budget": judge.max_tokens,
        "strategy": "repeated",
        "sampling": {"temperature": 0},
    }
    if "json_object" in CONTRACTS[route.kind].response_formats:
        plan["response_format"] = {"type": "json_object"}
    return resolve(Plan.model_validate(plan), route, Snapshot({}, {}))
