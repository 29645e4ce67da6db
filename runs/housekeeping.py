"""Erasing runs' text, on request or by age. The ledger's figures stay."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from planner.db import scrub, turn
from planner.models import AuditEvent, Team, Upload, User
from planner.problems import refuse
from planner.values import Json
from runs import search
from runs.actions import require_manager
from runs.models import Attempt, Batch, Candidate, Decision, JournalEntry, Outcome, Run
from runs.models.batches import DRAWING

INTERVAL = 600
AT_A_TIME = 200
UPLOAD_DAYS = 7
ERASED = "Erased"


def delete(user: User, run: Run) -> None:
    require_manager(user, run.owner_id)
    if run.batch_id:
        raise refuse("run-in-batch", "Its row's text is in its batch too. Delete the batch.")
    with turn():
        if not _still(Run.objects.filter(pk=run.pk)).exists():
            raise refuse("run-not-finished", "Cancel the run, or let it finish, before deleting it.")
        erase([run.pk])
        AuditEvent.record(user, f"deleted the text of run {run.pk}")


def delete_batch(user: User, batch: Batch) -> None:
    require_manager(user, batch.owner_id)
    with turn():
        if Batch.objects.get(pk=batch.pk).live or _still(batch.runs.all()).count() != batch.runs.count():
            raise refuse("run-not-finished", "Cancel the batch, or let it finish, before deleting it.")
        _erase_batch(batch)
        AuditEvent.record(user, f"deleted the text of batch {batch.pk}")
    # In many short turns, since there may be many runs. If this is cut short, `tidy` does the rest.
    while True:
        with turn():
            if not _erase_some(batch.runs.all()):
                return


def tidy(_: None = None) -> bool:
    """Erase some of what has outlived its time. Returns whether there may be more."""
    now = timezone.now()
    days = Team.get().retention_days
    Upload.objects.filter(at__lt=now - timedelta(days=min(days or UPLOAD_DAYS, UPLOAD_DAYS))).only("pk").delete()
    more = _erase_some(
        Run.objects.filter(batch__in=Batch.objects.filter(erased_at__gt=now - timedelta(days=UPLOAD_DAYS)))
    )
    if days:
        old = {"erased_at": None, "finished_at__lt": now - timedelta(days=days)}
        for batch in Batch.objects.filter(**old)[:1]:
            _erase_batch(batch)
            more = True
        more |= _erase_some(Run.objects.filter(**old, batch=None))
    return more


def _still(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Those that nothing more will be written to."""
    busy = Attempt.objects.filter(run=OuterRef("pk"), outcome__in=(Outcome.PENDING, Outcome.SENT))
    return runs.filter(~Exists(busy), due_at=None).exclude(status__in=DRAWING)


def _erase_some(runs: QuerySet[Run]) -> bool:
    ids = list(_still(runs.filter(erased_at=None)).values_list("pk", flat=True)[:AT_A_TIME])
    if ids:
        erase(ids)
    return bool(ids)


def _erase_batch(batch: Batch) -> None:
    transaction.on_commit(scrub, robust=True)
    batch.rows.update(cells=[])
    Upload.objects.filter(pk=batch.upload_id or 0).only("pk").delete()
    Batch.objects.filter(pk=batch.pk).update(**_blank(), columns=[], policy=None)


def _blank() -> Json:
    return {"title": ERASED, "frozen_plan": {}, "warnings": [], "request_digest": "", "erased_at": timezone.now()}


def erase(run_ids: list[int]) -> None:
    """Everything that a person or a model wrote goes, and so does everything that may quote it."""
    transaction.on_commit(scrub, robust=True)
    search.forget(run_ids)
    Candidate.objects.filter(run__in=run_ids).delete()
    Decision.objects.filter(run__in=run_ids).delete()
    JournalEntry.objects.filter(run__in=run_ids).delete()
    attempts = Attempt.objects.filter(run__in=run_ids)
    attempts.update(request=None, reply=None, failure="")
    for judge in attempts.light().exclude(judging=None):
        attempts.filter(pk=judge.pk).update(judging={"route": judge.judging["route"]})
    Run.objects.filter(pk__in=run_ids).update(
        **_blank(), selection=None, policy=None, prompt_digest="", indexed=True, revision=F("revision") + 1
    )
