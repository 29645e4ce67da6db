"""The guard over a batch: its plan once, then every row, then the whole reservation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache

from planner import placeholders
from planner.guard import reservation
from planner.guard.reservation import Share
from planner.guard.review import Review, review
from planner.guard.snapshot import Snapshot
from planner.plan import MAX_BUDGET, Plan
from planner.problems import Problem, error, fix, warning
from planner.route import RouteSpec, Usage
from planner.tables.table import Table, key
from planner.values import dumps, excerpt, listing, plural

MOST_NAMED = 5


@dataclass(frozen=True)
class Hold:
    """One row's worst case, on its route and on its judge's."""

    tokens: int
    money: int
    judge_tokens: int = 0
    judge_money: int = 0


@dataclass(frozen=True)
class BatchReview:
    # Of the plan with its placeholders still in it. Its shares are those of the whole batch.
    review: Review
    holds: list[Hold] = field(default_factory=list)
    requests: int = 0

    @property
    def reserved_tokens(self) -> int:
        return sum(share.tokens for share in self.review.shares)


def review_batch(raw: object, table: Table, total_budget: object, snapshot: Snapshot) -> BatchReview:
    if isinstance(raw, dict):
        # The batch's own budget bounds a row well enough.
        raw = {"total_budget": MAX_BUDGET} | raw
    unlimited = replace(snapshot, allowances=[])
    found = review(raw, unlimited)
    problems = list(found.problems)
    if type(total_budget) is not int or total_budget < 1:
        problems.append(
            error("total-budget-required", "total_budget", "Set a total budget for all the rows, in tokens.")
        )
    if found.plan and "messages" not in found.unsound:
        problems += column_problems(found.plan, table.columns)
    found = replace(found, problems=problems)
    if not found.valid or not found.plan or not found.route:
        return BatchReview(replace(found, shares=[]))

    plan = found.plan
    holds = row_holds(plan, found.route, found.judge_route, table)
    shares = whole_shares(holds, found.route, found.judge_route)
    needed = sum(share.tokens for share in shares)
    problems += _row_problems(plan, table, unlimited, {problem.code for problem in problems})
    if isinstance(total_budget, int) and needed > total_budget:
        message = f"{plural(len(holds), 'row')} reserve {needed:,} tokens, and the budget is {total_budget:,}."
        raising = fix(f"Raise budget to {needed:,}", "total_budget", needed)
        problems.append(error("candidate-output-budget-exceeded", "total_budget", message, raising))
    problems += reservation.allowance_problems(shares, snapshot.allowances)
    return BatchReview(replace(found, problems=problems, shares=shares), holds, len(holds) * len(found.shares))


def column_problems(plan: Plan, columns: list[str]) -> Iterator[Problem]:
    known = {key(name): name for name in columns}
    shown = listing([f"“{excerpt(name, 30)}”" for name in columns[:12]])
    prompt, policy = placeholders.prompt_names(plan), placeholders.policy_names(plan.selection)
    answer = placeholders.answer_names(plan)
    for path, names in (("messages", prompt), ("selection", policy), ("expected", answer)):
        for name in [name for name in dict.fromkeys(names) if key(name) not in known][:MOST_NAMED]:
            near = get_close_matches(key(name), known, 1)
            hint = f"Did you mean “{known[near[0]]}”?" if near else f"The columns are {shown}."
            yield error("column-unknown", path, f"The rows have no column “{name}”. {hint}")
    if not prompt and columns:
        message = f"Every row would get the same prompt. Put a column in it, such as {{{{{excerpt(columns[0])}}}}}."
        yield error("column-unused", "messages", message)
    if {*map(key, policy)} & {*map(key, answer)}:
        message = "The expected answer also takes part in the choice, so it cannot measure it. Use it for one only."
        yield error("expected-answer-in-selection", "expected", message)


def row_holds(plan: Plan, route: RouteSpec, judge_route: RouteSpec | None, table: Table) -> list[Hold]:
    """Rows differ only in the bytes that they add to the prompt, so no plan need be built for each."""
    bare = placeholders.filled(plan, placeholders.filler(table.columns, [""] * len(table.columns)))
    uses = _uses(placeholders.prompt_names(plan), table)
    slots = plan.slots

    @cache
    def hold(added: int) -> Hold:
        draw = reservation.draw_share(bare, route, len(slots[0]), added)
        judge = reservation.judge_share(bare, judge_route, added) if judge_route else None
        return Hold(
            draw.tokens * len(slots), (draw.money or 0) * len(slots), plan.judge_cap, (judge and judge.money) or 0
        )

    if not route.prices and not (judge_route and judge_route.prices):
        return [hold(0)] * len(table.rows)
    return [hold(sum(times * (len(dumps(row[at] or "")) - 2) for at, times in uses.items())) for row in table.rows]


def whole_shares(holds: list[Hold], route: RouteSpec, judge_route: RouteSpec | None) -> list[Share]:
    shares = [Share(route, Usage(0, sum(one.tokens for one in holds)), sum(one.money for one in holds))]
    if judge_route:
        shares.append(
            Share(judge_route, Usage(0, sum(one.judge_tokens for one in holds)), sum(one.judge_money for one in holds))
        )
    return shares


def _uses(names: list[str], table: Table) -> Counter[int]:
    places = {key(name): at for at, name in enumerate(table.columns)}
    return Counter(places[key(name)] for name in names)


def cell_problems(names: list[str], table: Table, needed: bool) -> Iterator[Problem]:
    """Cells that are absent, or empty. `needed` makes an empty one an error too."""
    for at in _uses(names, table):
        column = excerpt(table.columns[at])
        gaps = [
            (number, row[at])
            for number, row in zip(table.numbers, table.rows, strict=True)
            if not (row[at] or "").strip()
        ]
        if absent := [number for number, cell in gaps if cell is None]:
            yield error("row-invalid", "rows", f"{_rows(absent)}: there is no field “{column}”.")
        elif gaps:
            message = f"{_rows([number for number, _ in gaps])}: “{column}” is empty."
            yield error("row-invalid", "rows", message) if needed else warning("cell-empty", "rows", message)


def _row_problems(plan: Plan, table: Table, snapshot: Snapshot, said: set[str]) -> Iterator[Problem]:
    prompt = placeholders.prompt_names(plan)
    answers = [*placeholders.policy_names(plan.selection), *placeholders.answer_names(plan)]
    gaps = [*cell_problems(prompt, table, needed=False), *cell_problems(answers, table, needed=True)]
    yield from gaps
    if any(problem.severity == "error" for problem in gaps):
        return
    # A row can break a rule only by leaving a message empty, or by its length. So the whole guard
    # sees the longest row, and one row for each combination of empty cells.
    uses = _uses(prompt, table)
    patterns: dict[tuple[bool, ...], int] = {}
    longest = (-1, 0)
    for position, row in enumerate(table.rows):
        longest = max(longest, (sum(times * len(row[at] or "") for at, times in uses.items()), -position))
        if gaps and len(patterns) < 256:
            patterns.setdefault(tuple(not (row[at] or "").strip() for at in uses), position)
    for position in dict.fromkeys([-longest[1], *patterns.values()]):
        one = placeholders.filled(plan, placeholders.filler(table.columns, table.rows[position]))
        for problem in review(one.plain(), snapshot).problems:
            if problem.code not in said:
                said.add(problem.code)
                message = "a message would be empty." if problem.code == "field-required" else problem.message
                yield replace(problem, field="rows", message=f"Row {table.numbers[position]}: {message}", fixes=[])


def _rows(numbers: list[int]) -> str:
    more = [f"{len(numbers) - MOST_NAMED:,} more"] if len(numbers) > MOST_NAMED else []
    return f"Row{'s' * (len(numbers) > 1)} {listing([*numbers[:MOST_NAMED], *more])}"
