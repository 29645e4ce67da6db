"""Seeded chaos against an engine that keeps its own ledger. LINEUP_TEST_CHAOS=full runs the long version."""

import asyncio
import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.engine import Drop, chunk, sse
from tests.support.processes import plan, until

FULL = os.environ.get("LINEUP_TEST_CHAOS") == "full"
ROUNDS, RUNS_A_ROUND = (26, 30) if FULL else (4, 12)
LEASE, CAP = 2, 20
FAULTS = ["drop", "half", "stall", "500", "429", "429", *["none"] * 14]


def text_of(call, choice):
    return f"{call.id} choice {choice} of it"


class Provider:
    def __init__(self):
        self.refused, self._tries = set(), Counter()

    async def __call__(self, call):
        self._tries[draw := (call.prompt, call.body["seed"])] += 1
        fault = random.Random(f"{draw} {self._tries[draw]}").choice(FAULTS)
        if fault == "429":
            self.refused.add(call.id)
            return await call.respond(429, {"error": "Slow down"})
        call.billed = 5 * call.body.get("n", 1)
        await asyncio.sleep(0.1)
        if fault == "half" and call.body["stream"]:
            await call.start()
            await call.send(sse(chunk(text_of(call, 0)[:20])))
        if fault in ("drop", "half"):
            raise Drop
        if fault == "stall":
            await call.hang()
        if fault == "500":
            return await call.respond(500, {"error": "Oops"})
        await call.answer(*(text_of(call, choice) for choice in range(call.body.get("n", 1))), pause=0.05)


def insist(site, url, **options):
    """As a careful client would: the site may be dead or restarting."""

    def attempt():
        try:
            answer = site.api.post(url, **options)
        except httpx.TransportError:
            return None
        return answer.status_code != 503 and answer.raise_for_status()

    return until(attempt, 90).json()


def launch(site, route, number):
    dice = random.Random(number)
    strategy = dice.choice(["repeated"] * 4 + ["single-request"])
    raw = plan(route, f"Prompt {number}", count=4, max_tokens=CAP, strategy=strategy, sampling={"seed": 0})
    raw |= {"stream": dice.random() < 0.7, "timeout_seconds": 1.5}
    run = insist(site, "runs", json=raw, headers={"Idempotency-Key": str(number)})["id"]
    if dice.random() < 0.1:
        time.sleep(dice.random() / 4)
        insist(site, f"runs/{run}/cancel")
    return run


def disturb(site, dice, pause):
    victim = dice.choice([site.server, *site.workers * 2])
    if pause:
        victim = dice.choice(site.workers or [site.server])
        victim.send_signal(signal.SIGSTOP)
        time.sleep(LEASE * 1.6)
        return victim.send_signal(signal.SIGCONT)
    victim.kill()
    victim.wait()
    if victim is site.server:
        site.serve()
    else:
        site.workers.remove(victim)
        site.add_worker()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_ledger_matches_the_providers(install, engine, database, request):
    if database == "sqlite":
        site = install(LEASE_SECONDS=LEASE).serve()
    else:
        url, broker = request.getfixturevalue("postgres").database(), request.getfixturevalue("redis").url
        site = install(url, broker, LEASE_SECONDS=LEASE).serve()
        site.add_worker(), site.add_worker()
    engine.script = provider = Provider()
    route, dice, launches = site.route(engine.url, metered=True, max_concurrency=48), random.Random(7), []
    pauses = [round_ % 6 == 1 for round_ in range(ROUNDS)]
    with ThreadPoolExecutor(4) as pool:
        for round_, pause in enumerate(pauses):
            seen = len(engine.calls)
            launches += [pool.submit(launch, site, route, round_ * RUNS_A_ROUND + at) for at in range(RUNS_A_ROUND)]
            until(lambda: len(engine.calls) > seen + RUNS_A_ROUND // 2, 60)  # noqa: B023
            time.sleep(dice.random() / 2)
            disturb(site, dice, pause)
            # Room that a dead worker held comes back only with its lease.
            until(lambda: all(one.done() for one in launches), 90)  # noqa: B023
            time.sleep(LEASE * FULL)
    ids = [one.result() for one in launches]
    for run in ids:
        site.finished(run)
    # Late receipts can reopen a run, so the books are read once everything is still.
    until(lambda: not engine.active)
    time.sleep(1)
    runs = [site.finished(run) for run in ids]

    attempts = {attempt["id"]: attempt for run in runs for attempt in run["attempts"]}
    calls = {call.id: call for call in engine.calls}
    billable = Counter((call.prompt, call.body["seed"]) for call in engine.calls if call.id not in provider.refused)
    assert len(calls) == len(engine.calls) and set(billable.values()) == {1}, "a request was sent twice"
    for call in engine.calls:
        attempt = attempts[call.id]
        assert attempt["sent_at"] and attempt["outcome"] not in ("pending", "sent", "unsent")
        assert attempt["outcome"] != "refused" or call.id in provider.refused
        assert attempt["used"] == call.billed or (attempt["held"] == attempt["reserved"] and not attempt["used"])
    assert all(
        attempt["id"] in calls
        for attempt in attempts.values()
        if attempt["outcome"] in ("answered", "broken", "refused")
    )
    for run in runs:
        totals = {name: sum(attempt[name] for attempt in run["attempts"]) for name in ("used", "held")}
        assert totals.items() <= run["budget"].items() and sum(totals.values()) <= run["budget"]["reserved"] == 4 * CAP
        assert run["selection"]["reason"] and len(run["candidates"]) == 4
        for one in (one for one in run["candidates"] if one["content"]):
            choice = attempts[one["attempt"]]["candidates"].index(one["index"])
            assert text_of(calls[one["attempt"]], choice).startswith(one["content"])
    (month,) = (one["tokens_this_month"] for one in site.api.get("routes").json() if one["name"] == route)
    assert month == sum(run["budget"]["used"] + run["budget"]["held"] for run in runs)

    ended = Counter(attempt["outcome"] for attempt in attempts.values())
    stranded = sum(attempt["cause"] == "worker" for attempt in attempts.values())
    late = sum("corrected" in " ".join(attempt["notes"]) for attempt in attempts.values())
    print(
        f"\n{database}: {len(attempts)} attempts, {len(calls)} requests, {pauses.count(False)} kills, {sum(pauses)} pauses"
    )
    print(f"{stranded} stranded by a kill, {late} corrected late, {dict(ended)}")
    assert ended.keys() >= {"answered", "refused", "unknown"}
    assert not FULL or (len(attempts) >= 2000 and pauses.count(False) >= 20 and stranded)
