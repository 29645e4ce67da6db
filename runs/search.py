"""Full-text search over prompts and outputs, the same on SQLite and PostgreSQL.

Neither database finds 春天 inside a sentence, so the terms are made here. They are hashed: both databases then take
them as they are, and an index that outlives a deletion holds no words.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import islice
from typing import Any

from django.db import connection

from planner.selection.entry import UNSPACED
from runs.models import Candidate, Run
from runs.models.batches import DRAWING

# PostgreSQL refuses a vector of more than a megabyte.
MOST_TERMS = 50_000
MOST_CHARACTERS = 2_000_000
MOST_QUERY_TERMS = 32
AT_A_TIME = 100
FIRST_MATCHES, MOST_MATCHES = 64, 8192
NEWEST = "rowid < %s ORDER BY rowid DESC LIMIT %s"
SPACED = re.compile(rf"[^\W_{UNSPACED}]+")
UNSPACED_RUN = re.compile(rf"[{UNSPACED}]+")


def terms(text: str, query: bool = False) -> list[str]:
    """Words, and for Chinese and Japanese each character and each pair. A query needs only the pairs."""
    text = unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold()
    found = dict.fromkeys(SPACED.findall(text))
    for run in () if text.isascii() else UNSPACED_RUN.findall(text):
        found |= dict.fromkeys(run[at : at + 2] for at in range(len(run) - 1))
        found |= dict.fromkeys(() if query and len(run) > 1 else run)
    kept = islice(found, MOST_QUERY_TERMS if query else MOST_TERMS)
    return [blake2b(term.encode(), digest_size=6).hexdigest() for term in kept]


def matching(query: str, before: int) -> Iterator[list[int]]:
    """The ids of matching runs, newest first and a few at a time: a common word matches far more than a page."""
    wanted, size = terms(query, query=True), FIRST_MATCHES
    with connection.cursor() as cursor:
        while wanted:
            if connection.vendor == "postgresql":
                found = _in_postgresql(cursor, "&".join(wanted), before, size)
            else:
                cursor.execute(
                    f"SELECT rowid FROM runs_search WHERE runs_search MATCH %s AND {NEWEST}",
                    [" ".join(wanted), before, size],
                )
                found = cursor.fetchall()
            yield [pk for (pk,) in found]
            if len(found) < size:
                return
            before, size = found[-1][0], min(size * 8, MOST_MATCHES)


def _in_postgresql(cursor: Any, wanted: str, before: int, size: int) -> list[tuple[int]]:
    """Its index finds rare terms, but not in order. A common one is quicker to find among the newest runs."""
    newest = f"SELECT * FROM runs_search WHERE {NEWEST}"
    cursor.execute(
        f"SELECT rowid FROM ({newest}) some_ WHERE terms @@ %s::tsquery AND {NEWEST}",
        [before, 16 * size, wanted, before, size],
    )
    if cursor.rowcount < size:
        everywhere = "SELECT rowid FROM runs_search WHERE terms @@ %s::tsquery"
        cursor.execute(
            f"WITH found AS MATERIALIZED ({everywhere}) SELECT rowid FROM found WHERE {NEWEST}", [wanted, before, size]
        )
    return list(cursor.fetchall())


def unindexed() -> dict[int, tuple[int, str]]:
    """Some finished runs' revisions and terms. It only reads, and so takes no turn."""
    runs = list(
        Run.objects.filter(indexed=False)
        .exclude(status__in=DRAWING)
        .values_list("pk", "revision", "frozen_plan")[:AT_A_TIME]
    )
    texts: dict[int, list[str]] = defaultdict(list)
    outputs = Candidate.objects.filter(run__in=[pk for pk, _, _ in runs]).values_list("run", "content", "tool_calls")
    for pk, content, calls in outputs if runs else ():
        texts[pk] += [content, *(part for call in calls for part in call["function"].values())]
    found = {}
    for pk, revision, plan in runs:
        # Outputs first, so that a vast prompt cannot crowd them out.
        prompt = [message.get("content") or "" for message in reversed(plan.get("messages", []))]
        found[pk] = revision, " ".join(terms("\n".join([*texts[pk], plan.get("prefill", ""), *prompt])))
    return found


def index(found: dict[int, tuple[int, str]]) -> None:
    """A run that changed since it was read, perhaps by being erased, is left for the next round."""
    current = [
        pk
        for pk, revision in Run.objects.filter(pk__in=found).values_list("pk", "revision")
        if found[pk][0] == revision
    ]
    forget(current)
    value = "%s::tsvector" if connection.vendor == "postgresql" else "%s"
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO runs_search (rowid, terms) VALUES (%s, {value})", [(pk, found[pk][1]) for pk in current]
        )
    Run.objects.filter(pk__in=current).update(indexed=True)


def forget(run_ids: Iterable[int]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany("DELETE FROM runs_search WHERE rowid = %s", [(pk,) for pk in run_ids])
