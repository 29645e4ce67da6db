"""Run every rule, then keep only the fixes that are seen to work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from planner.contracts import CONTRACTS
from planner.guard import choosing, drawing, features, reservation, shape
from planner.guard.reservation import Share
from planner.guard.resolve import resolve
from planner.guard.snapshot import Allowance, Snapshot
from planner.plan import MAX_CANDIDATES, Plan
from planner.problems import Fix, Problem, error, fix
from planner.route import RouteSpec
from planner.values import excerpt

# Each fix is tried on the whole plan, so a plan with very many problems gets fixes for the first few.
MOST_FIXED = 12


@dataclass(frozen=True)
class Review:
    problems: list[Problem]
    # Resolved. Where the raw plan is unsound it holds stand-ins, named in `unsound`.
    plan: Plan | None = None
    route: RouteSpec | None = None
    judge_route: RouteSpec | None = None
    shares: list[Share] = field(default_factory=list)
    unsound: frozenset[str] = frozenset()
    # Those that this plan counts against.
    allowances: list[Allowance] = field(default_factory=list)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def valid(self) -> bool:
        return not self.errors

    @property
    def reserved_tokens(self) -> int | None:
        return self.plan.reserved_tokens if self.plan and not self.unsound & {"count", "max_tokens"} else None

    @property
    def reserved_money(self) -> int | None:
        return reservation.total_money(self.shares)


def review(raw: object, snapshot: Snapshot) -> Review:
    return _with_proven_fixes(raw, partial(_inspect, snapshot=snapshot))


def review_policy(raw: object, plan: Plan, snapshot: Snapshot) -> Review:
    """Another selection policy for a plan that has run. Its route's state today does not matter."""
    return _with_proven_fixes(plan.plain() | {"selection": raw}, partial(_inspect_policy, snapshot=snapshot))


def _with_proven_fixes(raw: object, inspect: Callable[[object], Review]) -> Review:
    found = inspect(raw)
    if not isinstance(raw, dict):
        return found
    problems = []
    for position, problem in enumerate(found.problems):
        offers = [*problem.fixes, *_for_missing(problem, found)] if position < MOST_FIXED else []
        proven = [_proven(offer, problem, found, inspect(offer.apply(raw))) for offer in offers]
        problems.append(replace(problem, fixes=[offer for offer in proven if offer]))
    return replace(found, problems=problems)


def _inspect_policy(raw: object, snapshot: Snapshot) -> Review:
    plan, problems = shape.parse(raw)
    if plan is None:
        return Review(problems)
    unsound = [problem.field for problem in problems]
    for problem in choosing.policy_problems(plan, snapshot):
        if not any(_related(problem.field, path) for path in unsound):
            # Only the policy can still be changed.
            fixes = [offer for offer in problem.fixes if all(path.startswith("selection.") for path in offer.set)]
            problems.append(replace(problem, fixes=fixes))
    judge = plan.selection.active_judge
    return Review(problems, plan, judge_route=snapshot.routes.get(judge.route) if judge else None)


def _inspect(raw: object, snapshot: Snapshot) -> Review:
    plan, problems = shape.parse(raw)
    if plan is None:
        return Review(problems)
    unsound = frozenset(problem.field for problem in problems)
    route = snapshot.routes.get(plan.route)
    judge = plan.selection.active_judge
    judge_route = snapshot.routes.get(judge.route) if judge else None
    shares: list[Share] = []
    if route:
        plan = resolve(plan, route, snapshot)
        if plan.count <= MAX_CANDIDATES and not unsound & {"count", "max_tokens"}:
            shares = reservation.shares(plan, route, judge_route)
    for problem in _rules(plan, route, snapshot, shares, unsound):
        # A field that could not be read has had its say.
        if not any(_related(problem.field, path) for path in unsound):
            problems.append(problem)
    problems.sort(key=lambda problem: problem.severity)
    counted = [one for one in snapshot.allowances if one.route_id in (None, *(share.route.id for share in shares))]
    return Review(problems, plan, route, judge_route, shares, unsound, counted)


def _rules(
    plan: Plan, route: RouteSpec | None, snapshot: Snapshot, shares: list[Share], unsound: frozenset[str]
) -> Iterator[Problem]:
    yield from features.message_problems(plan)
    if route is None:
        offers = [fix(f"Use {name}", "route", name) for name in list(snapshot.routes)[:3]]
        yield error("route-unknown", "route", f"There is no route “{excerpt(plan.route)}” that you may use.", *offers)
    else:
        yield from drawing.count_problems(plan, route)
        yield from drawing.strategy_problems(plan, route)
        yield from drawing.sampling_problems(plan, route, snapshot)
        yield from features.cap_problems(plan, route)
        yield from features.probe_problems(plan, route)
        yield from features.control_problems(plan, route)
        yield from features.logprob_problems(plan, route)
        yield from features.tool_problems(plan, route)
        yield from features.format_problems(plan, route)
        yield from CONTRACTS[route.kind].problems(plan, route)
        yield from choosing.stop_early_problems(plan)
    if not unsound & {"count", "max_tokens"}:
        yield from reservation.budget_problems(plan)
    yield from reservation.allowance_problems(shares, snapshot.allowances, plan)
    yield from features.extra_body_problems(plan)
    yield from choosing.policy_problems(plan, snapshot)


def _related(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _for_missing(problem: Problem, found: Review) -> list[Fix]:
    """Required numbers have no fix until the route and the rest of the plan are known."""
    if problem.field not in found.unsound or not found.plan or not found.route:
        return []
    if problem.field == "max_tokens":
        cap = max(min(found.route.default_cap, found.plan.total_budget // found.plan.count), 1)
        return [fix(f"Cap at {cap:,}", "max_tokens", cap)]
    if problem.field == "total_budget" and (needed := found.reserved_tokens):
        return [fix(f"Set it to {needed:,}", "total_budget", needed)]
    return []


def _proven(offer: Fix, problem: Problem, before: Review, after: Review) -> Fix | None:
    """The fix, if it ends its problem and starts no error. One that outgrows the budget says so and raises it."""
    if any((other.code, other.field) == (problem.code, problem.field) for other in after.problems):
        return None
    known = {(other.code, other.field) for other in before.errors}
    fresh = [other.code for other in after.errors if (other.code, other.field) not in known]
    if fresh == ["candidate-output-budget-exceeded"]:
        needed = after.reserved_tokens
        return Fix(f"{offer.label}, budget {needed:,}", offer.set | {"total_budget": needed})
    return None if fresh else offer
