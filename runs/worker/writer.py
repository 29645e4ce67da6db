"""One thread that commits whatever is waiting, so that many writes share a transaction and a flush to disk."""

import asyncio
import logging
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import connection

from planner.db import OUTAGE, turn

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")
# Keeps one transaction short enough for pages to get their turn.
LARGEST_GROUP = 256
LINGER = 0.003
LONGEST_LINGER = 0.05
RETRY_SECONDS = 0.5


@dataclass
class Write:
    function: Callable[[Any], Any]
    item: Any
    # The function takes the items of all waiting writes at once, and returns a result for each, or None.
    pooled: bool
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class Writer:
    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[Write | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._away = False
        self._thread.start()

    async def once(self, function: Callable[[Item], Result], item: Item) -> Result:
        """Raises if the database is away."""
        return await self._submit(Write(function, item, pooled=False))

    async def pooled(self, function: Callable[[list[Item]], list[Result] | None], item: Item) -> Result:
        return await self._submit(Write(function, item, pooled=True))

    async def surely(self, function: Callable[[list[Item]], list[Result] | None], item: Item) -> Result:
        """Waits out any outage. The write must be safe to repeat."""
        while True:
            try:
                return await self.pooled(function, item)
            except OUTAGE:
                await asyncio.sleep(RETRY_SECONDS)

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(5)

    async def _submit(self, write: Write) -> Any:
        self._waiting.put(write)
        return await write.future

    def _work(self) -> None:
        while True:
            group = [self._waiting.get()]
            # A transaction costs the same for one write as for dozens, so a burst is waited out.
            latest = time.monotonic() + LONGEST_LINGER
            with suppress(queue.Empty):
                while len(group) < LARGEST_GROUP:
                    group.append(self._waiting.get(timeout=LINGER if time.monotonic() < latest else 0))
            self._commit([write for write in group if write])
            if None in group:
                connection.close()
                return

    def _commit(self, group: list[Write]) -> None:
        # The loop orders its writes by waiting for them, so within a group only like need follow like.
        pools: dict[object, list[Write]] = defaultdict(list)
        # The pooled ones go first: receipts free the room that a claim then takes.
        for write in sorted(group, key=lambda write: not write.pooled):
            pools[write.function if write.pooled else id(write)].append(write)
        try:
            with turn():
                results = [outcome for writes in pools.values() for outcome in _perform(writes)]
        except Exception as fault:
            if isinstance(fault, OUTAGE):
                if not self._away:
                    log.warning("The database is unreachable; replies wait in memory. %s", fault)
                self._away = True
                connection.close()
            elif len(group) > 1:
                # One bad write must not take its neighbours with it.
                for write in group:
                    self._commit([write])
                return
            results = [(write, fault) for write in group]
        else:
            self._away = False
        if results:
            # Waking the loop once for the group, not once for each write.
            group[0].future.get_loop().call_soon_threadsafe(_deliver, results)


def _deliver(results: list[tuple[Write, Any]]) -> None:
    for write, result in results:
        if write.future.cancelled():
            continue
        if isinstance(result, Exception):
            write.future.set_exception(result)
        else:
            write.future.set_result(result)


def _perform(writes: list[Write]) -> list[tuple[Write, Any]]:
    first = writes[0]
    if not first.pooled:
        return [(first, first.function(first.item))]
    return list(zip(writes, first.function([write.item for write in writes]) or [None] * len(writes), strict=True))
