"""The worker's side of the model's process: start it, hand it one request at a time, and stop it."""

import asyncio
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

from planner.contracts.failures import Failure
from planner.values import Json, loads
from runs.engines.base import Exchange

# Downloading, loading and reading a prompt cannot be interrupted. A process that stays deaf for this long is killed.
STOP_SECONDS = 0.5
LONGEST_LINE = 2**28
DIED = Failure(
    "unknown", "crashed", "The model's process ended, perhaps for lack of memory. Running again restarts it."
)


class Local:
    def __init__(self) -> None:
        self._process: Process | None = None
        # Whether the last line of the last request has been read.
        self._in_step = True

    async def send(self, exchange: Exchange) -> Failure | None:
        if self._process is None or self._process.returncode is not None:
            # In a session of its own, so that Ctrl-C lets it finish. It exits when our end of its input closes.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "runs.engines.model.process"),
                stdin=PIPE,
                stdout=PIPE,
                limit=LONGEST_LINE,
                start_new_session=True,
            )
        exchange.progress = "Starting the model's process"
        self._in_step = False
        try:
            return await self._exchange(exchange)
        finally:
            # Whatever is left in the pipe would be read as the next request's answer.
            if not self._in_step:
                await self.close()

    async def _exchange(self, exchange: Exchange) -> Failure | None:
        try:
            async with asyncio.timeout(None) as clock:
                self._write(exchange.job.body)
                return await self._read(exchange, clock)
        except TimeoutError:
            await self._interrupt(exchange)
            seconds = exchange.job.deadline
            return Failure(
                "broken", "deadline", f"The deadline of {seconds:g} s passed. Allow more time, or lower the cap."
            )
        except asyncio.CancelledError:
            await self._interrupt(exchange)
            raise

    def _write(self, line: bytes) -> None:
        assert self._process and self._process.stdin
        with suppress(RuntimeError):
            self._process.stdin.write(line + b"\n")

    async def _read(self, exchange: Exchange, clock: asyncio.Timeout | None) -> Failure | None:
        assert self._process and self._process.stdout
        while (line := await self._process.stdout.readline()).endswith(b"\n"):
            event: Json = loads(line)
            if "progress" in event:
                exchange.progress = event["progress"]
                continue
            exchange.raw += line
            if "lineup" in event:
                # The model is ready. Fetching it was waiting, which no deadline counts.
                exchange.started = time.monotonic()
                if clock:
                    clock.reschedule(asyncio.get_running_loop().time() + exchange.job.deadline)
            self._in_step = "refused" in event or "done" in event
            if "refused" in event:
                return Failure("refused", "model", event["refused"], stops_siblings=True)
            if exchange.collector.feed(event):
                exchange.progressed()
            if event.get("done"):
                exchange.collector.done = True
                return None
        return DIED

    async def _interrupt(self, exchange: Exchange) -> None:
        self._write(b"stop")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._read(exchange, None), STOP_SECONDS)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
