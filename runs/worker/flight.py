"""One attempt, from its claim to its receipt."""

import asyncio
import logging
import time

from planner.contracts.failures import Failure
from runs.collector import Collector
from runs.engines.base import Engine, Exchange, Job
from runs.engines.http import LARGE
from runs.models import JournalEntry
from runs.receipts import Receipt

log = logging.getLogger(__name__)
CANCELLED = Failure("cancelled", "cancelled", "Cancelled while it was being generated.")
SHUT_DOWN = Failure("unknown", "worker", "Lineup shut down before the reply ended. Draw a replacement if you need one.")
TOO_LATE = Failure("unsent", "worker", "The worker was held up past its lease before this request left.", retry=True)
OUR_FAULT = Failure(
    "unknown", "fault", "Lineup failed while handling the reply. Its log says how, and the raw reply is kept."
)


class Flight:
    def __init__(self, job: Job, leave_by: float) -> None:
        self.job = job
        self.exchange = Exchange(job)
        # Past this the sweep may have given the attempt up, and a silent worker sends nothing more.
        self._leave_by = leave_by
        self._sending: asyncio.Task[Failure | None] | None = None
        self._interruption: Failure | None = None
        self._began = False
        self.landed = False

    def interrupt(self, why: Failure) -> None:
        if not self._interruption:
            self._interruption = why
            if self._sending:
                self._sending.cancel()

    async def fly(self, engine: Engine) -> Receipt:
        self._sending = asyncio.create_task(self._send(engine))
        if self._interruption:
            self._sending.cancel()
        try:
            failure = await self._sending
        except asyncio.CancelledError:
            if not self._interruption:
                raise
            # Past [DONE] the reply was already whole.
            failure = None if self.exchange.collector.done else self._interruption
            if not self._began:
                failure = Failure("unsent", self._interruption.cause, "Stopped before it was sent.", retry=True)
        except Exception:
            log.exception("Attempt %s failed inside Lineup", self.job.attempt)
            failure = OUR_FAULT
        self.landed, ended = True, time.monotonic()
        try:
            if len(self.exchange.raw) > LARGE:
                return await asyncio.to_thread(Receipt.of, self.exchange, failure, ended)
            return Receipt.of(self.exchange, failure, ended)
        except Exception:
            log.exception("The reply to attempt %s could not be read", self.job.attempt)
            return self.bare_receipt()

    def bare_receipt(self) -> Receipt:
        """Only the raw reply, for when what was read from it cannot be used."""
        self.exchange.collector = Collector(self.job.expected, self.exchange.collector.masker)
        return Receipt.of(self.exchange, OUR_FAULT)

    async def _send(self, engine: Engine) -> Failure | None:
        if time.monotonic() > self._leave_by:
            return TOO_LATE
        self._began = True
        return await engine.send(self.exchange)

    def news(self) -> JournalEntry | None:
        slots = self.job.slots
        if self.landed or not slots:
            return None
        pieces = [(slots[choice], field, text) for choice, field, text in self.exchange.collector.fresh()]
        if self.exchange.progress is not None:
            pieces += [(slot, "progress", self.exchange.progress) for slot in slots]
            self.exchange.progress = None
        return JournalEntry(run=self.job.run, attempt=self.job.attempt, pieces=pieces) if pieces else None
