"""Killing, pausing and cutting off real processes."""

import asyncio
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

import redis as redis_client

from tests.support.engine import chunk, sse, usage
from tests.support.people import admin_of
from tests.support.processes import SMALL_MODEL, Postgres, until
from tests.system.test_runs import budget, outcomes


def gated(engine):
    """The first request streams half its text, and the rest once the gate is set."""
    gate = threading.Event()

    async def script(call):
        if call.number:
            return await call.answer()
        await call.start()
        await call.send(sse(chunk("So far")))
        while not gate.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await call.send(sse(chunk(", so good", 0, "stop"), usage(4), b"[DONE]"))
        await call.send(b"")

    engine.script = script
    return gate


def begun(site, engine):
    run = site.launch(site.route(engine.url, "zai", max_concurrency=1))
    until(lambda: site.read(run)["candidates"][0]["content"])
    return run


def test_after_a_kill_the_text_is_kept_and_only_the_unsent_go_ahead(install, engine):
    site, _ = install(LEASE_SECONDS=2).serve(), gated(engine)
    started = begun(site, engine)
    site.close()
    run = site.serve().finished(started)
    assert (outcomes(run), budget(run), len(engine.calls)) == (["unknown", "answered", "answered"], (300, 6, 100), 3)
    assert run["candidates"][0]["content"] == "So far"


def test_sigterm_lets_requests_in_flight_finish(install, engine):
    site, gate = install().serve(), gated(engine)
    started = begun(site, engine)
    with admin_of(site).stream("GET", f"/runs/{started}/events") as events:
        site.server.terminate()
        events.read()
    gate.set()
    assert site.server.wait(20) == 0 and len(engine.calls) == 1
    assert outcomes(site.serve().finished(started)) == ["answered"] * 3


def test_the_grace_period_has_an_end(install, engine):
    site, _ = install(GRACE_SECONDS=0.2).serve(), gated(engine)
    started = begun(site, engine)
    site.server.send_signal(signal.SIGINT)
    assert site.server.wait(20) == 0
    run = site.serve().finished(started)
    assert (outcomes(run)[0], run["candidates"][0]["content"]) == ("unknown", "So far")


def test_a_paused_workers_late_receipt_corrects_the_record(install, engine, postgres, redis):
    site, gate = install(postgres.database(), redis.url, LEASE_SECONDS=2).serve(), gated(engine)
    assert "No worker is running" in admin_of(site).get("/runs").text
    sleeper = site.add_worker()
    assert "No worker is running" not in admin_of(site).get("/runs").text
    started = begun(site, engine)
    sleeper.send_signal(signal.SIGSTOP)
    site.add_worker()
    assert outcomes(site.finished(started)) == ["unknown", "answered", "answered"]
    gate.set()
    sleeper.send_signal(signal.SIGCONT)
    run = until(lambda: (found := site.read(started))["status"] == "complete" and found)
    assert (budget(run), run["candidates"][0]["content"], len(engine.calls)) == ((300, 10, 0), "So far, so good", 3)


def test_celery_starts_the_work_and_a_message_delivered_twice_does_nothing_twice(install, engine, postgres, redis):
    # With this lease no sweep comes in time, so only the broker can wake the worker.
    site = install(postgres.database(), redis.url, LEASE_SECONDS=3000).serve()
    name, broker = site.route(engine.url, api_key="sk-0123456789"), redis_client.Redis(port=redis.port)
    first = site.launch(name, "A private prompt")
    message = until(lambda: broker.lindex("http", 0))
    assert b"sk-0123456789" not in message
    broker.lpush("http", message, message)
    site.add_worker()
    site.finished(first)
    until(lambda: not broker.llen("http"))
    assert site.run(name)["status"] == "complete" and len(engine.calls) == 2


def test_runs_outlast_the_broker_and_the_database(install, engine, redis):
    postgres = Postgres()
    try:
        site, gate = install(postgres.database(), redis.url, LEASE_SECONDS=2).serve(), gated(engine)
        site.add_worker()
        started = begun(site, engine)
        redis.close()
        postgres.crash()
        gate.set()
        until(lambda: not engine.active and "database is unreachable" in site.output())
        postgres.start()
        until(lambda: site.api.get(f"runs/{started}").is_success)
        assert (site.finished(started)["status"], len(engine.calls)) == ("complete", 3)
        assert site.run(site.route(engine.url))["status"] == "complete"
    finally:
        postgres.close()


def model_process(site):
    children = []
    for thread in Path(f"/proc/{site.server.pid}/task").iterdir():
        # A request's thread can end between the listing and the reading.
        with suppress(FileNotFoundError, ProcessLookupError):
            children += (thread / "children").read_text().split()
    (pid,) = map(int, children)
    return pid


def running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_the_local_model_can_be_cancelled_and_killed_and_ends_with_its_parent(install):
    site = install().serve()
    name = site.route(None, "transformers", model=SMALL_MODEL)

    def generating():
        run = site.launch(name, "Write a very long story.", max_tokens=3000, sampling={"seed": 1})
        until(lambda: site.read(run)["candidates"][0]["content"], 180)
        return run

    started = generating()
    site.api.post(f"runs/{started}/cancel")
    run = site.finished(started)
    assert run["status"] == "cancelled" and run["candidates"][0]["content"] and run["budget"]["held"] == 0

    started = generating()
    os.kill(model_process(site), signal.SIGKILL)
    run = site.finished(started)
    assert outcomes(run) == ["unknown"] and run["candidates"][0]["content"]

    generating()
    pid = model_process(site)
    site.close()
    until(lambda: not running(pid))
