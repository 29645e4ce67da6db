"""What an engine is given, and what it leaves behind."""

import time
from dataclasses import dataclass, field
from typing import Protocol

from planner.contracts.base import Contract
from planner.contracts.failures import Failure
from planner.vault import Credentials
from runs.collector import Collector, Expected
from runs.collector.text import Masker


@dataclass(frozen=True)
class Job:
    """An attempt that has been committed as sent, with all that sending it takes."""

    attempt: int
    run: int
    slots: list[int]
    contract: Contract
    url: str
    headers: dict[str, str]
    body: bytes
    expected: Expected
    deadline: float
    # Seconds without progress, before the first token and after it.
    patience: tuple[float, float]
    logprobs: int = 0
    credentials: Credentials = field(default_factory=Credentials)
    ca_certificate: str = ""
    in_batch: bool = False


class Exchange:
    """Filled in as the reply arrives, so that whatever came survives a cancel or a timeout."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.collector = Collector(job.expected, Masker(job.credentials.secrets))
        self.status: int | None = None
        self.headers: dict[str, str] = {}
        self.raw = bytearray()
        self.retry_after: float | None = None
        # What the engine is doing before there is any text: downloading, loading.
        self.progress: str | None = None
        self.started = time.monotonic()
        self.first_token: float | None = None

    def progressed(self) -> None:
        self.first_token = self.first_token or time.monotonic()


class Engine(Protocol):
    async def send(self, exchange: Exchange) -> Failure | None:
        """Send the request once, and feed the collector. It never retries."""

    async def close(self) -> None: ...
