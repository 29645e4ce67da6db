"""An attempt's receipt: made from the exchange, and stored in the transaction that settles it."""

import random
import secrets
import time
from dataclasses import dataclass, replace
from datetime import timedelta

from django.utils import timezone

from planner import blobs
from planner.contracts.failures import Failure
from planner.db import save_all
from runs import journal
from runs.books import Books, open_books
from runs.collector import Drawn, Reply
from runs.collector.text import storable
from runs.engines.base import Exchange
from runs.models import Attempt, Candidate, Decision, Outcome, Status

MOST_TRIES = 4
FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 300
NOT_RESENT = " It may have been billed, so it was not sent again."
ID_HEADERS = ("x-generation-id", "x-request-id", "request-id")


@dataclass
class Receipt:
    attempt: int
    reply: Reply
    status: int | None = None
    headers: dict[str, str] | None = None
    raw: bytes | None = None
    # Compressed token probabilities, by position in the reply.
    tokens: dict[int, dict[str, bytes]] | None = None
    first_token_ms: int | None = None
    total_ms: int | None = None
    retry_after: float | None = None

    @classmethod
    def of(cls, exchange: Exchange, failure: Failure | None, ended: float | None = None) -> "Receipt":
        masker = exchange.collector.masker
        reply = exchange.collector.close(failure)

        def since_start(moment: float) -> int:
            return round((moment - exchange.started) * 1000)

        return cls(
            exchange.job.attempt,
            reply,
            exchange.status,
            {name: masker.error(storable(value))[:200] for name, value in exchange.headers.items()},
            blobs.pack_tightly(masker.raw(bytes(exchange.raw), reply.failure is not None)) if exchange.raw else None,
            {
                at: {
                    "tokens": blobs.pack(one.scores.head()),
                    "alternatives": blobs.pack_tightly(one.scores.alternatives()),
                }
                for at, one in enumerate(reply.drawn)
                if one.scores
            },
            since_start(exchange.first_token) if exchange.first_token else None,
            since_start(ended or time.monotonic()),
            exchange.retry_after,
        )


@dataclass(frozen=True)
class Stored:
    # The attempt's run, if nothing of it is left in flight.
    due: int | None = None
    # Seconds until the attempt that follows this one may go.
    backoff: float | None = None


def store(receipts: list[Receipt]) -> list[Stored]:
    """Storing a receipt again changes nothing, so a commit whose fate is unknown can be repeated."""
    backoffs, stored = {}, []
    with open_books() as books:
        ids = [receipt.attempt for receipt in receipts]
        attempts = {attempt.pk: attempt for attempt in books.attempts(ids)}
        for receipt in receipts:
            attempt = attempts[receipt.attempt]
            if attempt.outcome == Outcome.SENT or attempt.swept:
                backoffs[attempt.pk] = record(books, attempt, receipt)
                stored.append(attempt)
    save_all(stored, ["reply"])
    journal.drop(ids)
    due = set(books.due)
    results = []
    for receipt in receipts:
        run_id = attempts[receipt.attempt].run_id
        results.append(Stored(run_id if run_id in due else None, backoffs.get(receipt.attempt)))
        due.discard(run_id)
    return results


def record(books: Books, attempt: Attempt, receipt: Receipt) -> float | None:
    """Returns the back-off, where another attempt is to follow."""
    reply, run, late = receipt.reply, attempt.run, attempt.swept
    headers, notes = receipt.headers or {}, reply.notes
    failure = reply.failure
    backoff = _backoff(attempt, receipt) if failure and failure.retry and not late and not run.cancelled_at else None
    if failure:
        failure = replace(failure, sentence=failure.sentence + _afterword(attempt, receipt, backoff))
    books.end(attempt, failure, reply.usage)
    if late:
        notes = [*notes, "This receipt came after its worker had been given up, and corrected the record."]
    attempt.swept, attempt.usage = False, reply.returned_usage
    attempt.first_token_ms, attempt.total_ms = receipt.first_token_ms, receipt.total_ms
    # A header that only echoes our own id says nothing about the provider's.
    theirs = [headers[name] for name in ID_HEADERS if headers.get(name, attempt.uid) != attempt.uid]
    attempt.request_id = next(iter(filter(None, [reply.request_id, *theirs])), "")
    attempt.wire = {
        "status": receipt.status,
        "headers": headers,
        "choices": reply.choices,
        "identities_sound": reply.identities_sound,
        "notes": notes,
    }
    attempt.reply = receipt.raw
    if run.erased_at:
        attempt.reply, attempt.failure = None, ""
        return None

    if backoff is not None:
        books.add(_next_try(attempt, backoff))
        return backoff
    books.note_health(run, failure)
    # What was concluded without this reply has to be concluded again.
    if late and (trial := (attempt.judging or {}).get("trial")):
        Decision.objects.filter(pk=trial).update(choice=None)
    elif late:
        run.status = Status.RUNNING
    if attempt.judging:
        verdict = reply.drawn[0]
        attempt.judging = attempt.judging | {"reply": None if verdict.defect else verdict.content}
        return None
    run.engine = run.engine | reply.engine
    for at, (slot, drawn) in enumerate(zip(attempt.slots, reply.drawn, strict=True)):
        candidate = books.put(_candidate(attempt, slot, drawn, (receipt.tokens or {}).get(at, {})))
        if failure and reply.failure and drawn.defect == reply.failure.sentence:
            candidate.defect = failure.sentence
    if failure and failure.stops_siblings:
        stopped = Failure(
            "unsent", failure.cause, f"Not sent, because another request of this run failed. {failure.sentence}"
        )
        for sibling in books.pending(run):
            if sibling.route_id == attempt.route_id:
                books.end_without_reply(sibling, stopped)
    return None


def _backoff(attempt: Attempt, receipt: Receipt) -> float | None:
    asked = receipt.retry_after or 0
    if attempt.try_number >= MOST_TRIES or asked > LONGEST_BACKOFF:
        return None
    # The jitter keeps siblings from coming back together.
    return max(asked, FIRST_BACKOFF * 2 ** (attempt.try_number - 1)) + random.uniform(0, FIRST_BACKOFF / 2)


def _afterword(attempt: Attempt, receipt: Receipt, backoff: float | None) -> str:
    failure = receipt.reply.failure
    assert failure
    if backoff is not None:
        return f" Nothing was generated, so it is tried again after {backoff:.1f} s."
    if failure.retry and (receipt.retry_after or 0) > LONGEST_BACKOFF:
        return f" It asked for a wait of {receipt.retry_after:,.0f} s, which is longer than Lineup waits."
    if failure.retry and attempt.try_number > 1:
        return f" Lineup gave up after {attempt.try_number} tries."
    return NOT_RESENT if failure.outcome in ("unknown", "broken") and attempt.spec.metered else ""


def _next_try(attempt: Attempt, backoff: float) -> Attempt:
    """It takes over the reservation that this attempt lets go."""
    kept = (
        "run", "route_id", "queue", "in_batch", "slots", "seed", "replaces", "judging",
        "day", "reserved", "reserved_money",
    )  # fmt: skip
    return Attempt(
        **{name: getattr(attempt, name) for name in kept},
        uid=secrets.token_hex(16),
        try_number=attempt.try_number + 1,
        due_at=timezone.now() + timedelta(seconds=backoff),
    )


def _candidate(attempt: Attempt, slot: int, drawn: Drawn, tokens: dict[str, bytes]) -> Candidate:
    fields = {name: value for name, value in vars(drawn).items() if name != "scores"}
    scores = {"mean_logprob": drawn.scores.mean, "scored_span": drawn.scores.span} if drawn.scores else {}
    return Candidate(run_id=attempt.run_id, index=slot, **tokens, **fields, **scores)
