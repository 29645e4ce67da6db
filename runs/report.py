"""A run put together for reading, the same for the page, the API and exports."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Prefetch, prefetch_related_objects

from planner.contracts import CONTRACTS
from planner.db import load_all
from planner.route import usd
from planner.values import Json, listing, plural
from runs import journal
from runs.actions import REPLACEABLE
from runs.models import Attempt, Candidate, Decision, Outcome, Run
from runs.models.attempts import EVIDENCE
from runs.models.runs import PROBABILITIES, Frozen


@dataclass
class Column:
    """One slot: its candidate, or what has streamed of it, with its latest attempt and its verdict."""

    candidate: Candidate
    attempt: Attempt
    verdict: Json = field(default_factory=dict)
    identical_to: list[int] = field(default_factory=list)
    replaced_by: int | None = None
    progress: str = ""

    @property
    def index(self) -> int:
        return self.candidate.index

    @property
    def live(self) -> bool:
        return self.candidate.pk is None

    @property
    def replaceable(self) -> bool:
        return self.candidate.state in REPLACEABLE and self.replaced_by is None


@dataclass(frozen=True)
class ReceiptCheck:
    name: str
    passed: bool
    detail: str


class Report:
    def __init__(
        self, run: Run, attempts: list[Attempt], candidates: list[Candidate], decisions: list[Decision]
    ) -> None:
        self.run, self.attempts, self.decisions = run, attempts, decisions
        self._candidates = {candidate.index: candidate for candidate in candidates}
        for attempt in attempts:
            attempt.run = run

    @classmethod
    def of(cls, run: Run) -> "Report":
        return cls.of_all([run])[0]

    @classmethod
    def load(cls, run_ids: list[int], with_evidence: bool = False) -> list["Report"]:
        # A plain prefetch ties each run into a cycle, and a long export would pay to collect them all.
        tags = Prefetch("tags", to_attr="tag_list")
        runs = Run.objects.filter(pk__in=run_ids).select_related("owner").prefetch_related(tags)  # type: ignore[no-redef]
        return cls.of_all(list(runs.order_by("row", "pk")), with_evidence)

    @classmethod
    def of_all(cls, runs: list[Run], with_evidence: bool = False) -> list["Report"]:
        """The same few queries, however many runs."""
        ids = [run.pk for run in runs]
        attempts = load_all(Attempt, "run_id", ids, () if with_evidence else EVIDENCE)
        attempts.sort(key=lambda attempt: attempt.pk)
        prefetch_related_objects([attempt for attempt in attempts if attempt.reconciled_by_id], "reconciled_by")
        candidates = load_all(Candidate, "run_id", ids, PROBABILITIES)
        decisions = Decision.objects.filter(run__in=ids).select_related("by")
        parts = [_by_run(rows) for rows in (attempts, candidates, decisions)]
        return [cls(run, *(part[run.pk] for part in parts)) for run in runs]

    @cached_property
    def columns(self) -> list[Column]:
        run = self.run
        if run.erased_at:
            return []
        latest = {slot: attempt for attempt in self.attempts for slot in attempt.slots}
        texts = journal.so_far(run=run.pk) if len(self._candidates) < run.count else {}
        verdicts = {verdict["index"]: verdict for verdict in run.selection["verdicts"]} if self.selection else {}
        replacements = {attempt.replaces: attempt.slots[0] for attempt in self.attempts if attempt.replaces is not None}
        columns, twins = [], defaultdict(list)
        for index, attempt in sorted(latest.items()):
            candidate = self._candidates.get(index) or Candidate(
                index=index,
                state="waiting" if attempt.outcome == Outcome.PENDING else "drawing",
                content=texts.get((index, "content"), ""),
                reasoning=texts.get((index, "reasoning"), ""),
            )
            column = Column(
                candidate,
                attempt,
                verdicts.get(index, {}),
                [],
                replacements.get(index),
                texts.get((index, "progress"), ""),
            )
            columns.append(column)
            if not column.live and (candidate.content.strip() or candidate.tool_calls):
                twins[candidate.entry(None).digest].append(column)
        for group in twins.values():
            for column in group:
                column.identical_to = [other.index for other in group if other is not column]
        return columns

    @cached_property
    def override(self) -> Decision | None:
        return next((one for one in reversed(self.decisions) if one.kind == Decision.Kind.OVERRIDE), None)

    @property
    def selection(self) -> Json | None:
        """The automatic choice. A run that is drawing again has none until it ends."""
        return None if self.run.live else self.run.selection

    @cached_property
    def holding(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.needs_reconciling]

    @cached_property
    def receipt_checks(self) -> list[ReceiptCheck]:
        if self.run.live or self.run.erased_at:
            return []
        drawn = [column.candidate for column in self.columns if column.candidate.state != "undrawn"]
        draws = [attempt for attempt in self.attempts if attempt.slots]
        arrived = sum(one.choice_index is not None and one.state not in ("cancelled", "failed") for one in drawn)
        surplus = sum(max(attempt.wire.get("choices", 0) - len(attempt.slots), 0) for attempt in draws)
        unsound = [attempt.uid[:8] for attempt in draws if not attempt.wire.get("identities_sound", True)]
        ids = [attempt.request_id for attempt in draws if attempt.request_id and attempt.outcome == Outcome.ANSWERED]
        repeated = len(ids) > len(set(ids)) and CONTRACTS[self.run.spec.kind].unique_ids
        unended = [candidate.index for candidate in drawn if not candidate.finish_reason]
        generated = [attempt for attempt in self.attempts if attempt.generated]
        unknown = [attempt for attempt in generated if attempt.input_tokens is None]
        over = [one for one in generated if one.exceeded_by(one.used, one.cost)]
        reason = (self.selection or {}).get("reason", "")
        checked = all(column.verdict.get("verdict") != "unchecked" for column in self.columns)
        return [
            ReceiptCheck(
                "count-matches",
                arrived == len(drawn) and not surplus,
                f"{arrived} of {len(drawn)} arrived" + (f", and {surplus} not asked for" if surplus else ""),
            ),
            _check(
                "identities-unique",
                "identities unique",
                unsound and f"choices not told apart in attempt {listing(unsound)}",
                repeated and "two replies have the same id, so one may come from a cache",
            ),
            _check(
                "finish-reasons-present",
                "finish reasons present",
                unended and f"no finish reason for candidate {listing(unended)}",
            ),
            _check(
                "usage-present",
                "usage present" if generated else "nothing was generated",
                unknown and f"usage unknown for {plural(len(unknown), 'attempt')}",
            ),
            _check(
                "usage-within-reservation",
                "known usage within the reservation" if unknown else "within the reservation",
                over and f"{plural(len(over), 'attempt')} used more than reserved, charged in full",
            ),
            _check(
                "selection-explained", "selection explained", not (reason and checked) and "selection did not finish"
            ),
        ]

    def plain(self) -> Json:
        run = self.run
        return {
            **summary(run),
            "plan": run.frozen_plan,
            "route": run.frozen_route,
            "engine": run.engine,
            "prompt_digest": run.prompt_digest,
            "warnings": run.warnings,
            "candidates": [_candidate(column) for column in self.columns],
            "attempts": [plain_attempt(attempt) for attempt in self.attempts],
            "receipt_checks": [vars(check) for check in self.receipt_checks],
            "selection": self._selection(),
            "decisions": [plain_decision(decision) for decision in self.decisions],
        }

    def _selection(self) -> Json | None:
        if not self.selection:
            return None
        automatic = {name: self.selection[name] for name in ("index", "reason", "tied", "caveat")}
        automatic["policy"] = self.run.policy or self.run.frozen_plan["selection"]
        if not self.override:
            return automatic
        return self.override.choice | {
            "by": str(self.override.by),
            "blind": self.override.blind,
            "automatic": automatic,
        }


def _by_run(rows: Iterable[Attempt | Candidate | Decision]) -> dict[int, list[Any]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.run_id].append(row)
    return grouped


def summary(run: Run) -> Json:
    copied = ("id", "status", "title", "created_at", "finished_at", "starred")
    return {name: getattr(run, name) for name in copied} | {
        "url": run.get_absolute_url(),
        "owner": run.owner.username,
        "result": run.result or None,
        "erased": run.erased_at is not None,
        "parent": run.parent_id,
        "batch": run.batch_id,
        "tags": [tag.name for tag in run.tag_list],
        "budget": budget(run),
    }


def _check(name: str, fine: str, *faults: object) -> ReceiptCheck:
    found = [str(fault) for fault in faults if fault]
    return ReceiptCheck(name, not found, "; ".join(found) or fine)


def budget(holder: Frozen) -> Json:
    priced = holder.reserved_money is not None
    return {
        "reserved": holder.reserved,
        "used": holder.used,
        "held": holder.held,
        "reserved_usd": usd(holder.reserved_money),
        "used_usd": usd(holder.known_cost),
        "held_usd": usd(holder.held_money) if priced else None,
    }


def _candidate(column: Column) -> Json:
    fields = ("index", "choice_index", "state", "content", "reasoning", "tool_calls", "finish_reason", "output_tokens")
    return {name: getattr(column.candidate, name) for name in (*fields, "mean_logprob", "beam_score", "notes")} | {
        "attempt": column.attempt.uid,
        "verdict": column.verdict.get("verdict"),
        "reason": column.verdict.get("reason") or column.candidate.defect or None,
        "rank": column.verdict.get("rank"),
        "findings": column.verdict.get("findings", []),
        "identical_to": column.identical_to,
        "replaces": column.attempt.replaces,
    }


def plain_attempt(attempt: Attempt) -> Json:
    copied = (
        "outcome", "usage", "seed", "try_number", "sent_at", "first_token_ms", "total_ms", "reserved", "used", "held",
    )  # fmt: skip
    reconciled = {"by": str(attempt.reconciled_by), "at": attempt.reconciled_at, "billed": attempt.billed}
    return {
        "id": attempt.uid,
        "run": attempt.run_id,
        "request_id": attempt.request_id or None,
        "purpose": "judge" if attempt.judging else "draw",
        "candidates": attempt.slots,
        **{name: getattr(attempt, name) for name in copied},
        "estimated": attempt.estimated,
        "cost_usd": usd(attempt.known_cost),
        "http_status": attempt.wire.get("status"),
        "cause": attempt.cause or None,
        "failure": attempt.failure or None,
        "notes": attempt.wire.get("notes", []),
        "reconciled": reconciled if attempt.reconciled_at else None,
    }


def plain_decision(decision: Decision) -> Json:
    by = decision.by and decision.by.username
    fields = {name: getattr(decision, name) for name in ("id", "kind", "at", "blind", "policy")}
    return fields | {"by": by, "selection": decision.choice}
