"""What the benchmarks share: a real `lineup serve`, the engine's process, and ways to time them."""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles

import httpx
import psycopg

from tests.benchmarks.engine import words
from tests.support.processes import Postgres, Redis, Site, free_port, listening, plan, until

SCHEMA = {"checks": [{"type": "json-schema", "schema": {"type": "object"}}]}


def say(name, figure):
    print(f"{name:<62} {figure}", flush=True)


def ms(seconds):
    return f"{seconds * 1000:,.0f} ms"


def p95(samples):
    return quantiles(samples, n=20, method="inclusive")[-1]


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def repeated(action, times=40):
    action()
    return p95([seconds(action) for _ in range(times)])


def thrice(action):
    return median(action() for _ in range(3))


def in_turns(rounds, *actions):
    """The median of each, taken in turns so that a slow minute falls on all alike."""
    return [median(taken) for taken in zip(*([action() for action in actions] for _ in range(rounds)), strict=True)]


@contextmanager
def sampled(site, query):
    """The query's answer, twenty times a second."""
    found, over = [], threading.Event()

    def sample():
        with psycopg.connect(site.env["LINEUP_DATABASE_URL"], autocommit=True) as connection:
            while not over.wait(0.05):
                found.append(connection.execute(query).fetchone()[0])

    threading.Thread(target=sample).start()
    try:
        yield found
    finally:
        over.set()


def megabytes(process, field="VmRSS"):
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) // 1024


def rows(count):
    return [{"i": str(number), "ticket": " ".join(words(8))} for number in range(count)]


class Rig:
    def __init__(self, site, engine_url):
        self.site, self.api, self.engine_url = site, site.api, engine_url

    def ledger(self):
        return httpx.get(self.engine_url, trust_env=False).json()

    def route(self, model, room=32, **fields):
        return self.site.route(self.engine_url, "vllm", model=model, max_concurrency=room, **fields)

    def batch_body(self, route, count, **fields):
        raw = plan(
            route,
            "Triage ticket {{i}} as JSON: {{ticket}}",
            count=4,
            max_tokens=64,
            strategy="repeated",
            selection=SCHEMA,
        )
        return {"plan": raw | fields, "rows": rows(count), "total_budget": 10**9}

    def start_batch(self, route, count, **fields):
        return self.api.post("batches", json=self.batch_body(route, count, **fields)).raise_for_status().json()["id"]

    def finish_batch(self, batch):
        while not (found := self.api.get(f"batches/{batch}").json())["finished_at"]:
            time.sleep(0.25)
        return found

    def time_batch(self, route, count, **fields):
        """From the first request's arrival at the engine to the commit of the last selection."""
        self.ledger()
        found = self.finish_batch(self.start_batch(route, count, **fields))
        arrivals = self.ledger()["arrivals"]
        assert (found["status"], found["statistics"]["winners"], len(arrivals)) == ("complete", count, 4 * count)
        return datetime.fromisoformat(found["finished_at"]).timestamp() - arrivals[0]


@contextmanager
def rig(postgres=False, workers=0):
    port, servers = free_port(), [Postgres(), Redis()] if postgres else []
    engine = subprocess.Popen([sys.executable, "-m", "tests.benchmarks.engine", str(port)])
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder, servers[0].database() if postgres else "", servers[1].url if workers else "")
        try:
            site.serve()
            for _ in range(workers):
                site.add_worker()
            until(lambda: listening(port))
            yield Rig(site, f"http://127.0.0.1:{port}/v1")
        finally:
            site.close()
            engine.kill()
            for server in servers:
                server.close()
