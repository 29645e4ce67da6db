"""A plan's worst case, and whether its budget and the team's allowances cover it."""

from collections.abc import Iterator
from dataclasses import dataclass

from planner.contracts import CONTRACTS
from planner.guard.resolve import judge_plan
from planner.guard.snapshot import Allowance
from planner.plan import Plan
from planner.problems import Fix, Problem, error, fix
from planner.route import RouteSpec, Usage, dollars
from planner.values import dumps, plural

# Room for what a chat template adds: role markers, a default system message, instructions for tools.
TEMPLATE_TOKENS = 128
TOOL_TEMPLATE_TOKENS = 512
# The judge's tokenizer may need several tokens where the drawing model needed one.
RETOKENIZED = 4


@dataclass(frozen=True)
class Share:
    """The most that one request, or a whole batch, can spend on a route."""

    route: RouteSpec
    usage: Usage
    # A batch gives the sum of its requests' costs, each of which was rounded up.
    summed: int | None = None

    @property
    def tokens(self) -> int:
        return self.usage.output

    @property
    def money(self) -> int | None:
        return self.summed if self.summed is not None and self.route.prices else self.route.cost(self.usage)


def input_bound(plan: Plan) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    text = dumps([plan.conversation, plan.tools, plan.response_format, plan.prefill, plan.extra_body])
    return len(text) + TEMPLATE_TOKENS + (TOOL_TEMPLATE_TOKENS if plan.tools else 0)


def draw_share(plan: Plan, route: RouteSpec, candidates: int, added_bytes: int = 0) -> Share:
    reads = candidates if CONTRACTS[route.kind].usage_per_choice else 1
    return Share(route, Usage((input_bound(plan) + added_bytes) * reads, candidates * plan.max_tokens))


def judge_share(plan: Plan, route: RouteSpec, added_bytes: int = 0) -> Share:
    judge = plan.selection.judge
    assert judge
    asked = judge_plan(judge, route, judge.messages(plan.conversation, []))
    answers = plan.count * (plan.max_tokens * RETOKENIZED + len((plan.prefill or "").encode()) + 16)
    # The judge reads the prompt as JSON inside JSON, which can double its escapes.
    return Share(route, Usage(input_bound(asked) + 2 * added_bytes + answers, judge.max_tokens))


def shares(plan: Plan, route: RouteSpec, judge_route: RouteSpec | None) -> list[Share]:
    slots = plan.slots
    draws = [draw_share(plan, route, len(slots[0]))] * len(slots)
    return [*draws, judge_share(plan, judge_route)] if judge_route else draws


def total_money(reserved: list[Share]) -> int | None:
    """None when nothing is priced, or when something that is billed has no price."""
    known = [share.money for share in reserved if share.route.prices]
    unknown = any(share.route.metered and not share.route.prices for share in reserved)
    return sum(amount or 0 for amount in known) if known and not unknown else None


def budget_problems(plan: Plan) -> Iterator[Problem]:
    needed = plan.reserved_tokens
    if needed > plan.total_budget:
        judge = f" and a judge's {plan.judge_cap:,}" if plan.judge_cap else ""
        yield error(
            "candidate-output-budget-exceeded",
            "total_budget",
            f"{plural(plan.count, 'candidate')} of up to {plural(plan.max_tokens, 'token')}{judge} reserve {needed:,}, "
            f"which is {needed - plan.total_budget:,} more than the budget. Nothing is trimmed for you.",
            fix(f"Raise budget to {needed:,}", "total_budget", needed),
            *_shrinking(plan, plan.total_budget),
        )


def allowance_problems(
    reserved: list[Share], allowances: list[Allowance], plan: Plan | None = None
) -> Iterator[Problem]:
    """With the plan, each problem also offers smaller ones that would fit."""
    for allowance in allowances:
        counted = [share for share in reserved if allowance.route_id in (None, share.route.id)]
        tokens = sum(share.tokens for share in counted)
        money = sum(share.money or 0 for share in counted)
        unpriced = [share.route.name for share in counted if share.route.metered and not share.route.prices]
        fixes: list[Fix] = []
        if counted and allowance.tokens is not None and tokens > allowance.tokens:
            left = allowance.tokens
            message = f"{allowance.owner} has {plural(left, 'token')} left this month, and this reserves {tokens:,}."
            fixes = _shrinking(plan, left) if plan else []
        elif allowance.money is not None and unpriced:
            message = (
                f"{allowance.owner} is in money, and {unpriced[0]} is billed but has no prices, "
                "so its cost cannot be bounded. An admin can add them."
            )
        elif allowance.money is not None and money > allowance.money:
            left = allowance.money
            message = f"{allowance.owner} has {dollars(left)} left this month, and this may cost {dollars(money)}."
            fixes = _shrinking(plan, plan.reserved_tokens * left // money) if plan else []
        else:
            continue
        if allowance.held:
            message += f" Another {allowance.held:,} tokens are held, by runs in flight or by attempts to reconcile."
        yield error("allowance-exceeded", "total_budget", message, *fixes)


def _shrinking(plan: Plan, tokens: int) -> list[Fix]:
    room = tokens - plan.judge_cap
    cap, count = room // plan.count, room // plan.max_tokens
    offers = [(cap, fix(f"Cap at {cap:,}", "max_tokens", cap)), (count, fix(f"Draw {count}", "count", count))]
    return [offer for value, offer in offers if value >= 1]
