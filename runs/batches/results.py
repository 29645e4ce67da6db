"""A batch's rows by filter, and its statistics."""

import math
from dataclasses import asdict, dataclass

from django.db.models import Q, QuerySet

from planner.route import usd
from planner.values import Json
from runs.models import Batch, Row
from runs.report import budget

FILTERS = {
    "all": Q(),
    "no-winner": Q(no_winner=True, state=Row.State.DONE),
    "disagreement": Q(disagreement=True),
    "failure": Q(failure=True),
}
Z_95 = 1.959964


def filtered(batch: Batch, which: str) -> QuerySet[Row]:
    return batch.rows.filter(FILTERS[which]).order_by("number")


@dataclass(frozen=True)
class Rate:
    """A share of rows, with its 95% Wilson interval."""

    share: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: float, rows: int) -> "Rate":
        share, pull = hits / rows, Z_95**2 / rows
        reach = Z_95 * math.sqrt(share * (1 - share) / rows + pull / (4 * rows))
        return cls(
            share, max((share + pull / 2 - reach) / (1 + pull), 0), min((share + pull / 2 + reach) / (1 + pull), 1)
        )


def pass_at(k: int, tallies: list[tuple[int, int, int]]) -> float:
    """The chance that k draws hold a hit, estimated without bias from rows of (hits, draws, how many such rows)."""
    chances = (rows * (1 - math.comb(draws - hits, k) / math.comb(draws, k)) for hits, draws, rows in tallies)
    return math.fsum(chances) / sum(rows for _, _, rows in tallies)


def statistics(batch: Batch) -> Json:
    figures: dict[str, int] = batch.figures
    passed, right = _tallies(figures, "passed"), _tallies(figures, "right")
    sampled, drawn = sum(rows for _, _, rows in passed), figures.get("drawn", 0)
    reasons = [(name.removeprefix("reason "), count) for name, count in figures.items() if name.startswith("reason ")]
    found: Json = {
        "counts": {
            "all": batch.row_count,
            "no-winner": filtered(batch, "no-winner").count(),
            **{name: figures.get(name, 0) for name in ("disagreement", "failure")},
        },
        "winners": figures.get("winner", 0),
        "any_passed": bool(figures.get("passing")),
        "drawn": drawn,
        "sampled": sampled,
        "pass_rate": asdict(Rate.of(sum(rows for hits, _, rows in passed if hits), sampled)) if sampled else None,
        "rejections": [
            {"reason": name, "count": count} for name, count in sorted(reasons, key=lambda one: -one[1])[:6]
        ],
        "pass_at_k": None,
        "accuracy": None,
    }
    if not sampled or batch.erased_at:
        return found
    plan = batch.plan
    # Beams are not independent draws, and stopping early keeps drawing only where it goes badly.
    independent = plan.strategy != "beam" and not plan.selection.stop_early
    if independent:
        # A judge, and the prompt of a request with n, are paid for once however many are drawn.
        def a_row(name: str, k: int) -> int:
            fixed = figures.get(f"fixed {name}", 0)
            return round((fixed + (figures.get(name, 0) - fixed) * k / plan.count) / sampled)

        found["pass_at_k"] = [
            {
                "k": k,
                "pass": pass_at(k, passed),
                "right": pass_at(k, right) if right else None,
                "tokens_a_row": a_row("tokens", k),
                "usd_a_row": None if batch.known_cost is None else usd(a_row("cost", k)),
            }
            for k in range(1, plan.count + 1)
        ]
    if right:
        found["accuracy"] = {
            "single_draw": asdict(Rate.of(pass_at(1, right) * sampled, sampled)) if independent else None,
            "selection": asdict(Rate.of(figures.get("selection right", 0), sampled)),
            "best_possible": asdict(Rate.of(sum(rows for hits, _, rows in right if hits), sampled)),
        }
    return found


def _tallies(figures: dict[str, int], kind: str) -> list[tuple[int, int, int]]:
    named = ((name.split(), rows) for name, rows in figures.items() if name.startswith(f"{kind} "))
    return [(int(hits), int(draws), rows) for (_, hits, draws), rows in named]


def plain(batch: Batch) -> Json:
    copied = ("id", "status", "title", "created_at", "finished_at", "columns", "warnings", "seconds_left")
    return {name: getattr(batch, name) for name in copied} | {
        "url": batch.get_absolute_url(),
        "owner": batch.owner.username,
        "pause_reason": batch.pause_reason or None,
        "rows": batch.row_count,
        "rows_done": batch.done,
        "plan": batch.frozen_plan,
        "policy": batch.policy,
        "route": batch.frozen_route,
        "budget": budget(batch),
        "statistics": statistics(batch),
    }
