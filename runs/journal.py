"""Streamed text on its way to being a candidate. It feeds live pages, and survives a crash."""

from collections import defaultdict
from collections.abc import Iterable

from planner.db import create_all
from runs.models import Attempt, JournalEntry, Outcome


def append(entries: list[JournalEntry]) -> None:
    # The sweep may have ended an attempt meanwhile, and then nobody would drop its entries.
    ids = {entry.attempt for entry in entries}
    in_flight = set(Attempt.objects.filter(pk__in=ids, outcome=Outcome.SENT).values_list("pk", flat=True))
    create_all([entry for entry in entries if entry.attempt in in_flight])


def drop(attempts: Iterable[int]) -> None:
    JournalEntry.objects.filter(attempt__in=attempts).delete()


def so_far(**which: int) -> dict[tuple[int, str], str]:
    """For a `run` or an `attempt`: each slot's content and reasoning up to now, and its latest progress."""
    texts: dict[tuple[int, str], list[str]] = defaultdict(list)
    for pieces in JournalEntry.objects.filter(**which).order_by("pk").values_list("pieces", flat=True):
        for slot, field, text in pieces:
            texts[slot, field].append(text)
    return {key: parts[-1] if key[1] == "progress" else "".join(parts) for key, parts in texts.items()}
