"""The sweep: renew this worker's lease, and pick up whatever a silent worker or a lost commit left behind."""

import socket
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from planner.contracts.failures import Failure
from runs import journal
from runs.books import open_books
from runs.collector import Collector, Expected
from runs.models import Attempt, Heartbeat, Outcome, Run
from runs.receipts import NOT_RESENT, Receipt, record

SILENT = Failure(
    "unknown", "worker", "The worker stopped while this request was out. Draw a replacement if you need one."
)
NEVER_LEFT = Failure(
    "unsent", "worker", "The worker lost touch with the database before this request left.", retry=True
)
# Whoever set a run due takes its next step at once. After this long, they probably never will.
OVERDUE = timedelta(seconds=3)
MOST_OVERDUE = 200


@dataclass(frozen=True)
class Sweep:
    worker: str
    queues: list[str]
    flying: set[int]


def sweep(asked: Sweep) -> list[int]:
    """Returns the runs that are due for their next step."""
    lapsed = (
        Heartbeat.objects.filter(pk=asked.worker).exists() and not Heartbeat.alive().filter(pk=asked.worker).exists()
    )
    if not Heartbeat.objects.filter(pk=asked.worker).update(at=Now()):
        Heartbeat.objects.create(worker=asked.worker, host=socket.gethostname(), queues=asked.queues, at=Now())
    if lapsed:
        # It may be the database that was away, and then the others deserve a lease to come back in.
        Heartbeat.objects.update(at=Now())
    alive = list(Heartbeat.alive().values_list("pk", flat=True))
    Heartbeat.objects.exclude(pk__in=alive).delete()
    in_flight = Attempt.objects.filter(Q(worker=asked.worker) | ~Q(worker__in=alive), outcome=Outcome.SENT)
    stranded = set(in_flight.values_list("pk", flat=True)) - asked.flying
    with open_books() as books:
        for attempt in books.attempts(stranded):
            if attempt.worker == asked.worker:
                # Its claim was committed, but word of that never reached this worker.
                reply = Collector(Expected(len(attempt.slots) or 1, 1)).close(NEVER_LEFT)
                record(books, attempt, Receipt(attempt.pk, reply))
                continue
            texts = journal.so_far(attempt=attempt.pk)
            failure = Failure("unknown", SILENT.cause, SILENT.sentence + NOT_RESENT * attempt.spec.metered)
            for candidate in books.end_without_reply(attempt, failure):
                candidate.content = texts.get((candidate.index, "content"), "")
                candidate.reasoning = texts.get((candidate.index, "reasoning"), "")
            attempt.swept = True
    if stranded:
        journal.drop(stranded)
    overdue = Run.objects.filter(due_at__lt=timezone.now() - OVERDUE).values_list("pk", flat=True)[:MOST_OVERDUE]
    return [*books.due, *overdue]


def retire(worker: str) -> None:
    Heartbeat.objects.filter(pk=worker).delete()
