"""One request through the real HTTP engine and collector, without a database."""

import asyncio
import math

from planner.contracts import CONTRACTS
from planner.values import dumps
from planner.vault import Credentials
from runs.collector import Expected
from runs.engines.base import Job
from runs.engines.http import Http
from runs.worker.flight import Flight


def job(url, n=1, cap=100, kind="vllm", deadline=20, patience=(math.inf, math.inf), key="", ca="", **expected):
    contract = CONTRACTS[kind]
    wanted = Expected(n, cap, contract.usage_per_choice, **expected)
    body = dumps({"messages": [{"role": "user", "content": "Hi"}], "n": n})
    return Job(1, 1, list(range(n)), contract, url, {}, body, wanted, deadline, patience, 0, Credentials(key), ca)


def receipts(*jobs):
    async def send():
        http = Http()
        try:
            return [await Flight(one, math.inf).fly(http) for one in jobs]
        finally:
            await http.close()

    return asyncio.run(send())


def exchange(engine, body, status=200, headers=None, **options):
    """The reply that Lineup makes of these bytes, or of this script."""
    engine.script = body if callable(body) else lambda call: call.respond(status, body, **headers or {})
    return receipts(job(engine.url, **options))[0].reply
