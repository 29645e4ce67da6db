"""One reader in each web process follows the journal for every live page."""

import asyncio
import json
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass, field

from django.db import connection

from planner.db import OUTAGE
from runs.models import JournalEntry, Run

POLL_SECONDS = 0.025
PING_SECONDS = 15
Entry = tuple[int, int, list[object]]


@dataclass(eq=False)
class Viewer:
    run: int
    # The last journal entry and the last revision that it has.
    cursor: int
    revision: int
    events: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)


class Reader:
    def __init__(self) -> None:
        self._viewers: set[Viewer] = set()
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "live")
        self._closed = False

    async def stream(self, viewer: Viewer) -> AsyncIterator[str]:
        self._viewers.add(viewer)
        if not self._task or self._task.done():
            # In a context of its own, since it outlives the request that starts it.
            self._task = asyncio.create_task(self._follow(), context=Context())
        try:
            yield "retry: 1000\n\n"
            while not self._closed:
                try:
                    event = await asyncio.wait_for(viewer.events.get(), PING_SECONDS)
                except TimeoutError:
                    event = ": ping\n\n"
                if event is None:
                    return
                yield event
        finally:
            self._viewers.discard(viewer)

    def close(self) -> None:
        """End every stream, or the server could not shut down. Browsers reconnect by themselves."""
        self._closed = True
        for viewer in self._viewers:
            viewer.events.put_nowait(None)

    async def _follow(self) -> None:
        loop = asyncio.get_running_loop()
        while viewers := list(self._viewers):
            after = min(viewer.cursor for viewer in viewers)
            try:
                revisions, entries = await loop.run_in_executor(
                    self._thread, _read, {one.run for one in viewers}, after
                )
            except OUTAGE:
                await asyncio.sleep(1)
                continue
            for viewer in viewers:
                _tell(viewer, revisions.get(viewer.run, viewer.revision), entries)
            await asyncio.sleep(POLL_SECONDS)


def _read(runs: set[int], after: int) -> tuple[dict[int, int], list[Entry]]:
    try:
        entries = (
            JournalEntry.objects.filter(run__in=runs, pk__gt=after).order_by("pk").values_list("pk", "run", "pieces")
        )
        return dict(Run.objects.filter(pk__in=runs).values_list("pk", "revision")), list(entries)
    except OUTAGE:
        connection.close()
        raise


def _tell(viewer: Viewer, revision: int, entries: list[Entry]) -> None:
    pieces = [piece for pk, run, pieces in entries if run == viewer.run and pk > viewer.cursor for piece in pieces]
    # Entries are committed in the order of their ids, so none can turn up behind the cursor.
    viewer.cursor = max(viewer.cursor, entries[-1][0] if entries else 0)
    if pieces:
        # `json.dumps` escapes U+2028 and its kin, which some readers take for line ends.
        viewer.events.put_nowait(f"id: {viewer.cursor}\nevent: text\ndata: {json.dumps(pieces)}\n\n")
    if revision != viewer.revision:
        viewer.revision = revision
        viewer.events.put_nowait(f"event: change\ndata: {revision}\n\n")


READER = Reader()
