"""The books: every change to an attempt goes through here, and reaches its run's and its tally's figures with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date

from django.db.models import Q
from django.utils import timezone

from planner import allowances
from planner.contracts.failures import Failure
from planner.db import create_all, load_all, save_all
from planner.route import Usage
from runs.collector.collector import state_after
from runs.models import Attempt, Batch, Candidate, Decision, Outcome, Run
from runs.models.attempts import EVIDENCE

TOTALS = ("used", "held", "cost", "held_money")
RUN_FIELDS = (
    *TOTALS,
    "reserved", "reserved_money", "count", "status", "finished_at", "cancelled_at", "due_at", "revision", "engine",
)  # fmt: skip
ATTEMPT_FIELDS = (
    *TOTALS,
    "outcome", "due_at", "worker", "sent_at", "swept", "input_tokens", "reasoning_tokens", "estimated",
    "needs_reconciling", "reconciled_by", "reconciled_at", "billed", "first_token_ms", "total_ms", "request_id",
    "cause", "failure", "usage", "wire", "judging",
)  # fmt: skip
BATCH_FIELDS = (
    *TOTALS,
    "reserved", "reserved_money", "status", "pause_reason", "cancelled_at", "finished_at", "failures_in_a_row",
    "turn_at", "resumed_at", "left_at_resume", "left", "row_count", "upload_next", "figures", "policy", "redraws",
)  # fmt: skip
# A batch pauses after this many requests in a row have failed for good.
MOST_FAILURES = 20
ACTIVE = Q(outcome=Outcome.SENT) | Q(outcome=Outcome.PENDING, due_at__isnull=False)


class Books:
    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}
        self.batches: dict[int, Batch] = {}
        self._tallies: dict[allowances.TallyKey, Counter[str]] = defaultdict(Counter)
        self.decisions: list[Decision] = []
        self.candidates: dict[tuple[int, int], Candidate] = {}
        # Runs with nothing left in flight, once the books are closed.
        self.due: list[int] = []
        # Runs whose next step is being taken here, so that ending their attempts does not make them due again.
        self.settled: set[int] = set()
        self._tracked: dict[int, tuple[Attempt, Counter[str]]] = {}
        self._new: list[Attempt] = []
        self._ending: set[int] = set()

    def run(self, run_id: int) -> Run:
        self.load_runs([run_id])
        return self.runs[run_id]

    def batch(self, batch_id: int) -> Batch:
        if batch_id not in self.batches:
            (self.batches[batch_id],) = load_all(Batch, "id", [batch_id])
        return self.batches[batch_id]

    def hold(self, batch: Batch, day: date, route_id: int, tokens: int, money: int) -> None:
        """For rows that are not runs yet. Negative amounts let go."""
        batch.held += tokens
        batch.held_money += money
        self._tallies[day, route_id, batch.owner_id].update(held=tokens, held_money=money)

    def note_health(self, run: Run, failure: Failure | None) -> None:
        """Pause a batch whose route keeps failing. A cancel or a worker's death is not the route's doing."""
        if not run.batch_id or (failure and failure.cause in ("cancelled", "worker")):
            return
        batch = self.batch(run.batch_id)
        batch.failures_in_a_row = batch.failures_in_a_row + 1 if failure else 0
        if failure and failure.stops_siblings:
            batch.pause(failure.sentence)
        elif failure and batch.failures_in_a_row >= MOST_FAILURES:
            batch.pause(f"{batch.failures_in_a_row} requests failed in a row. The last: {failure.sentence}")

    def load_runs(self, ids: Iterable[int], with_plans: bool = False) -> None:
        heavy = ("selection", "warnings") if with_plans else ("selection", "warnings", "frozen_plan")
        self.runs |= {run.pk: run for run in load_all(Run, "id", set(ids) - self.runs.keys(), heavy)}

    def attempts(self, ids: Iterable[int], with_plans: bool = False) -> list[Attempt]:
        """Load attempts to change, in order of id. One that is already here comes back as it stands now."""
        found = sorted(load_all(Attempt, "id", ids, EVIDENCE), key=lambda attempt: attempt.pk)
        self.load_runs((attempt.run_id for attempt in found), with_plans)
        for attempt in found:
            attempt.run = self.runs[attempt.run_id]
        return [self._tracked.setdefault(attempt.pk, (attempt, attempt.figures()))[0] for attempt in found]

    def pending(self, run: Run) -> list[Attempt]:
        stored = self.attempts(Attempt.objects.filter(run=run, outcome=Outcome.PENDING).ids())
        mine = [*stored, *(attempt for attempt in self._new if attempt.run_id == run.pk)]
        return [attempt for attempt in mine if attempt.outcome == Outcome.PENDING]

    def add(self, attempt: Attempt) -> None:
        hold(attempt)
        self.runs.setdefault(attempt.run_id, attempt.run)
        if attempt.due_at:
            self.runs[attempt.run_id].due_at = None
        self._new.append(attempt)

    def end(self, attempt: Attempt, failure: Failure | None, usage: Usage | None = None) -> None:
        attempt.outcome = failure.outcome if failure else Outcome.ANSWERED
        attempt.cause, attempt.failure = (failure.cause, failure.sentence) if failure else ("", "")
        self._ending.add(attempt.run_id)
        if known := usage if attempt.generated else Usage(0, 0):
            settle(attempt, known)
            # A late receipt overrules a person.
            attempt.reconciled_by = attempt.reconciled_at = attempt.billed = None
        elif attempt.spec.metered and not attempt.reconciled_at:
            attempt.needs_reconciling = True
        elif not attempt.reconciled_at:
            settle(attempt, Usage(0, attempt.reserved))
            attempt.input_tokens, attempt.cost, attempt.estimated = None, attempt.reserved_money or 0, True

    def end_without_reply(self, attempt: Attempt, failure: Failure, state: str = "") -> list[Candidate]:
        self.end(attempt, failure)
        return [
            self.put(
                Candidate(
                    run_id=attempt.run_id, index=slot, state=state or state_after(failure), defect=failure.sentence
                )
            )
            for slot in attempt.slots
        ]

    def put(self, candidate: Candidate) -> Candidate:
        self.candidates[candidate.run_id, candidate.index] = candidate
        return candidate

    def close(self) -> None:
        for attempt, before in [*self._tracked.values(), *((attempt, Counter[str]()) for attempt in self._new)]:
            change, run = attempt.figures(), self.runs[attempt.run_id]
            change.subtract(before)
            self._tallies[attempt.day, attempt.route_id, run.owner_id].update(change)
            for holder in (run, self.batch(run.batch_id)) if run.batch_id else (run,):
                for name in TOTALS:
                    setattr(holder, name, getattr(holder, name) + change[name])
        save_all([attempt for attempt, _ in self._tracked.values()], ATTEMPT_FIELDS)
        create_all(self._new)
        create_all(self.decisions)
        # A late receipt replaces what the sweep made of the journal.
        create_all(list(self.candidates.values()), replacing='run_id, "index"')
        self._ending -= self.settled
        if self._ending:
            busy = Attempt.objects.filter(ACTIVE, run__in=self._ending).values_list("run", flat=True)
            self.due = sorted(self._ending - set(busy))
        for run_id in self.due:
            self.runs[run_id].due_at = timezone.now()
        for run in self.runs.values():
            run.revision += 1
        save_all(list(self.runs.values()), RUN_FIELDS)
        save_all(list(self.batches.values()), BATCH_FIELDS)
        allowances.count(self._tallies)


def hold(attempt: Attempt) -> None:
    attempt.held, attempt.held_money = attempt.reserved, attempt.reserved_money or 0


def settle(attempt: Attempt, usage: Usage) -> None:
    """Charge the usage in full, even above the reservation, and let the rest go."""
    attempt.used, attempt.held, attempt.held_money = usage.output, 0, 0
    attempt.cost = attempt.spec.cost(usage) or 0
    attempt.input_tokens, attempt.reasoning_tokens = usage.input if attempt.generated else None, usage.reasoning
    attempt.estimated = attempt.needs_reconciling = False


@contextmanager
def open_books() -> Iterator[Books]:
    """The caller has the ledger's turn."""
    books = Books()
    yield books
    books.close()
