"""Batches against the scripted engine, beside promptfoo if PROMPTFOO names its command."""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

from tests.benchmarks.rig import in_turns, rig, rows, sampled, say, thrice

LOCK_HELD = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"


def promptfoo(bench, model, count, room):
    """From the first request's arrival to the last reply's end, which leaves out its start and its own storing."""
    settings = {"apiBaseUrl": bench.engine_url, "apiKey": "none", "temperature": 0.8, "max_tokens": 64}
    config = {
        "prompts": ["Triage ticket {{i}} as JSON: {{ticket}}"],
        "providers": [{"id": f"openai:chat:{model}", "config": settings}],
        "defaultTest": {"assert": [{"type": "is-json", "value": {"type": "object"}}]},
        "tests": [{"vars": row} for row in rows(count)],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        quiet = {f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING")}
        options = f"eval -c config.json --repeat 4 -j {room} --no-cache --no-table --no-progress-bar --no-share"
        bench.ledger()
        env = os.environ | quiet | {"PROMPTFOO_CONFIG_DIR": folder}
        subprocess.run(
            [os.environ["PROMPTFOO"], *options.split()], cwd=folder, env=env, check=True, capture_output=True
        )
    ledger = bench.ledger()
    assert len(ledger["arrivals"]) == 4 * count
    return ledger["last"] - ledger["arrivals"][0]


def batches():
    with rig() as bench:
        instant, paced = bench.route("instant"), bench.route("paced", 512)
        works = {
            "250 × 4, instant, unstreamed": partial(bench.time_batch, instant, 250, stream=False),
            "250 × 4, instant, streamed": partial(bench.time_batch, instant, 250),
            "1,024 paced streams, 512 at a time (floor 5.52 s)": partial(bench.time_batch, paced, 256),
        }
        if "PROMPTFOO" in os.environ:
            works["promptfoo: 250 × 4, instant, unstreamed"] = partial(promptfoo, bench, "instant", 250, 32)
            works["promptfoo: 1,024 paced, unstreamed"] = partial(promptfoo, bench, "paced", 256, 512)
        for name, taken in zip(works, in_turns(5, *works.values()), strict=True):
            say(name, f"{taken:.2f} s")


def workers():
    for count in (1, 2):
        with rig(postgres=True, workers=count) as bench:
            route = bench.route("instant")
            with sampled(bench.site, LOCK_HELD) as held:
                before = cpu_ticks()
                taken = thrice(partial(bench.time_batch, route, 1000, stream=False))
                busy, total = (now - then for now, then in zip(cpu_ticks(), before, strict=True))
            say(
                f"PostgreSQL, Redis and {count} worker(s), instant",
                f"{4000 / taken:,.0f} requests a second; ledger held {mean(held):.0%}, cores busy {busy / total:.0%}",
            )


def cpu_ticks():
    """Busy, and in all."""
    ticks = [int(one) for one in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks) - ticks[3] - ticks[4], sum(ticks)
