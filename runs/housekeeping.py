"""Erasing runs' text, on request or by age. The ledger's figures stay."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from planner.db import turn
from planner.models import AuditEvent, Team, User
from planner.problems import refuse
from runs.actions import require_manager
from runs.models import Attempt, Candidate, Decision, JournalEntry, Run

INTERVAL = 600
AT_A_TIME = 200
ERASED = "Erased"


def delete(user: User, run: Run) -> None:
    require_manager(user, run.owner_id)
    with turn():
        if Attempt.objects.filter(run=run, outcome__in=("pending", "sent")).exists() or Run.objects.get(pk=run.pk).live:
            raise refuse("run-not-finished", "Cancel the run, or let it finish, before deleting it.")
        erase([run.pk])
        AuditEvent.record(user, f"deleted the text of run {run.pk}")


def tidy(_: None = None) -> bool:
    """Erase some of what has outlived the retention period. Returns whether there may be more."""
    if not (days := Team.get().retention_days):
        return False
    old = Run.objects.filter(erased_at=None, finished_at__lt=timezone.now() - timedelta(days=days), due_at=None)
    ids = list(old.exclude(attempts__outcome__in=("pending", "sent")).values_list("pk", flat=True)[:AT_A_TIME])
    erase(ids)
    return len(ids) == AT_A_TIME


def erase(run_ids: list[int]) -> None:
    """Everything that a person or a model wrote goes, and so does everything that may quote it."""
    Candidate.objects.filter(run__in=run_ids).delete()
    Decision.objects.filter(run__in=run_ids).delete()
    JournalEntry.objects.filter(run__in=run_ids).delete()
    attempts = Attempt.objects.filter(run__in=run_ids)
    attempts.update(request=None, reply=None, failure="")
    for judge in attempts.light().exclude(judging=None):
        attempts.filter(pk=judge.pk).update(judging={"route": judge.judging["route"]})
    Run.objects.filter(pk__in=run_ids).update(
        title=ERASED,
        frozen_plan={},
        warnings=[],
        selection=None,
        prompt_digest="",
        request_digest="",
        due_at=None,
        erased_at=timezone.now(),
        revision=F("revision") + 1,
    )
