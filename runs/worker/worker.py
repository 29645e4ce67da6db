"""The worker's loop: claim, send, journal, store, conclude, sweep."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import connection

from planner.db import OUTAGE
from runs import claims, conclusion, housekeeping, journal, receipts, recovery, search
from runs.engines.base import Engine
from runs.engines.http import Http
from runs.engines.local import Local
from runs.models import JournalEntry, Run
from runs.worker.flight import CANCELLED, SHUT_DOWN, Flight
from runs.worker.writer import Writer

log = logging.getLogger(__name__)
JOURNAL_SECONDS = 0.05
# A batch has hundreds of streams and seldom a viewer, so each of them is written only every so many ticks.
BATCH_TICKS = 10
SWEEPS_A_LEASE = 5
# The model's process runs one generation at a time, and an attempt must not hold room while it waits for it.
CAPACITY = {"http": 4096, "local": 1}


class Worker:
    def __init__(self, queues: list[str]) -> None:
        self.id = secrets.token_hex(8)
        self.queues = queues
        self._engines: dict[str, Engine] = {"http": Http(), "local": Local()}
        self._flights: dict[int, Flight] = {}
        self._concluding: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._stop = asyncio.Event()
        self._give_up_at = self._next_sweep = 0.0
        self._backlog = False
        self._indexer = ThreadPoolExecutor(1, "search")
        self._writer = Writer()
        self._selectors = ThreadPoolExecutor(4, "selection")

    def wake(self) -> None:
        self._wake.set()

    def stop(self, grace: float) -> None:
        """Claim nothing more, and give the requests in flight this long to finish."""
        self._give_up_at = time.monotonic() + grace
        self._stop.set()

    async def join(self) -> None:
        """Take a lease, so that pages know of this worker from their first load."""
        with suppress(*OUTAGE):
            await self._sweep()

    async def run(self) -> None:
        duties = [
            asyncio.create_task(duty)
            for duty in (self._claim_and_sweep(), self._journal(), self._keep_house(), self._index())
        ]
        await self._stop.wait()
        while self._tasks and time.monotonic() < self._give_up_at:  # noqa: ASYNC110 - a second signal moves the limit
            await asyncio.sleep(0.02)
        for flight in self._flights.values():
            flight.interrupt(SHUT_DOWN)
        with suppress(TimeoutError, *OUTAGE):
            async with asyncio.timeout(10):
                while self._tasks:
                    await asyncio.wait(self._tasks)
                for duty in duties:
                    duty.cancel()
                await self._writer.once(recovery.retire, self.id)
        for engine in self._engines.values():
            await engine.close()
        self._writer.close()
        self._selectors.shutdown(wait=False, cancel_futures=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _claim_and_sweep(self) -> None:
        """In one task, so that the sweep never mistakes a claim on its way back for a lost one."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._next_sweep - time.monotonic()):
                    await self._wake.wait()
            self._wake.clear()
            try:
                if time.monotonic() >= self._next_sweep:
                    await self._sweep()
                if not self._stop.is_set():
                    # As a task, so that a shutdown waits for what this claim commits.
                    self._spawn(self._claim(done := asyncio.Event()))
                    await done.wait()
            except Exception as fault:
                _report(fault)
                await asyncio.sleep(0.5)

    async def _sweep(self) -> None:
        due = await self._writer.once(recovery.sweep, recovery.Sweep(self.id, self.queues, set(self._flights)))
        self._next_sweep = time.monotonic() + settings.LEASE / SWEEPS_A_LEASE
        self._backlog = len(due) >= recovery.MOST_OVERDUE
        self._conclude([] if self._stop.is_set() else due)

    async def _claim(self, done: asyncio.Event) -> None:
        try:
            busy = [flight.job.contract.engine for flight in self._flights.values() if not flight.landed]
            asked = claims.Claim(self.id, {queue: CAPACITY[queue] - busy.count(queue) for queue in self.queues})
            leave_by = time.monotonic() + settings.LEASE
            claimed = await self._writer.once(claims.claim, asked)
            for job in claimed.jobs:
                flight = self._flights[job.attempt] = Flight(job, leave_by)
                self._spawn(self._see_through(flight))
            self._conclude(claimed.due)
            if claimed.again:
                self.wake()
        except Exception as fault:
            _report(fault)
        finally:
            done.set()

    async def _see_through(self, flight: Flight) -> None:
        receipt = await flight.fly(self._engines[flight.job.contract.engine])
        # The claim that this wakes queues behind the receipt, and so gets its room in the same commit.
        self.wake()
        try:
            stored = await self._writer.surely(receipts.store, receipt)
        except Exception as fault:
            _report(fault)
            # If this fails too the flight stays listed: dropping it would let the sweep call the attempt unsent.
            stored = await self._writer.surely(receipts.store, flight.bare_receipt())
        del self._flights[flight.job.attempt]
        if stored.backoff is not None:
            asyncio.get_running_loop().call_later(stored.backoff + 0.01, self.wake)
        self._conclude([stored.due] if stored.due else [])

    def _conclude(self, run_ids: list[int]) -> None:
        for run_id in set(run_ids) - self._concluding:
            self._concluding.add(run_id)
            self._spawn(self._take_next_step(run_id))

    async def _take_next_step(self, run_id: int) -> None:
        try:
            case = await self._writer.pooled(conclusion.read, run_id)
            if not case.run.due_at:
                return
            step = await asyncio.get_running_loop().run_in_executor(self._selectors, conclusion.decide, case)
            self._concluding.discard(run_id)
            await self._writer.pooled(conclusion.apply, step)
            # A batch that is selected again makes more runs due than one sweep takes.
            if self._backlog and not self._concluding:
                self._backlog, self._next_sweep = False, 0
                self.wake()
        except Exception as fault:
            # The run is still due, so a sweep will come back to it.
            _report(fault)
        finally:
            self._concluding.discard(run_id)

    async def _journal(self) -> None:
        """Write what has streamed, and learn of cancels on the way."""
        entries: list[JournalEntry] = []
        for tick in itertools.count():
            await asyncio.sleep(JOURNAL_SECONDS)
            flying = [flight for flight in self._flights.values() if not flight.landed]
            if not flying:
                continue
            telling = [one for one in flying if not one.job.in_batch or (tick + one.job.attempt) % BATCH_TICKS == 0]
            entries += [entry for flight in telling if (entry := flight.news())]
            try:
                cancelled = await self._writer.once(_append, (entries, {flight.job.run for flight in flying}))
            except Exception as fault:
                _report(fault)
                # They wait for the database, or the text would have a hole in it.
                entries = [
                    JournalEntry(run=one.run, attempt=one.attempt, pieces=one.pieces)
                    for one in entries
                    if isinstance(fault, OUTAGE)
                ]
                continue
            entries = []
            for flight in flying:
                if flight.job.run in cancelled:
                    flight.interrupt(CANCELLED)

    async def _keep_house(self) -> None:
        while True:
            try:
                more = await self._writer.once(housekeeping.tidy, None)
            except Exception as fault:
                _report(fault)
                more = False
            await asyncio.sleep(0.1 if more else housekeeping.INTERVAL)

    async def _index(self) -> None:
        while True:
            found = {}
            try:
                if found := await asyncio.get_running_loop().run_in_executor(self._indexer, _unindexed):
                    await self._writer.once(search.index, found)
            except Exception as fault:
                _report(fault)
            await asyncio.sleep(0 if len(found) == search.AT_A_TIME else 1)


def _unindexed() -> dict[int, tuple[int, str]]:
    try:
        return search.unindexed()
    except OUTAGE:
        connection.close()
        raise


def _append(news: tuple[list[JournalEntry], set[int]]) -> set[int]:
    entries, runs = news
    if entries:
        journal.append(entries)
    return set(Run.objects.filter(pk__in=runs, cancelled_at__isnull=False).values_list("pk", flat=True))


def _report(fault: Exception) -> None:
    # The writer says once that the database is away.
    if not isinstance(fault, OUTAGE):
        log.error("A worker's step failed", exc_info=fault)
