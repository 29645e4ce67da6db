"""From an address's ids to records, or a 404, for the pages and the API alike."""

from django.http import Http404
from django.shortcuts import get_object_or_404

from runs.models import Attempt, Batch, Candidate, Run


def find_run(pk: int, with_text: bool = False) -> Run:
    run = get_object_or_404(Run.objects.select_related("owner"), pk=pk)
    if with_text and run.erased_at:
        raise Http404
    return run


def find_batch(pk: int, with_text: bool = False) -> Batch:
    batch = get_object_or_404(Batch.objects.select_related("owner"), pk=pk)
    if with_text and batch.erased_at:
        raise Http404
    return batch


def find_candidate(pk: int, index: int) -> Candidate:
    """Erasing a run deletes its candidates."""
    return get_object_or_404(Candidate.objects.select_related("run"), run=pk, index=index)


def find_attempt(pk: int, uid: str) -> Attempt:
    return get_object_or_404(Attempt.objects.light().select_related("run"), run=pk, uid=uid)
