"""Batches against the scripted engine, beside promptfoo if PROMPTFOO names its command."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.rig import rig, rows, say, thrice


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
        say("250 × 4, instant, unstreamed", f"{thrice(lambda: bench.time_batch(instant, 250, stream=False)):.2f} s")
        say("250 × 4, instant, streamed", f"{thrice(lambda: bench.time_batch(instant, 250)):.2f} s")
        say(
            "1,024 paced streams, 512 at a time (floor 5.52 s)", f"{thrice(lambda: bench.time_batch(paced, 256)):.2f} s"
        )
        if "PROMPTFOO" in os.environ:
            say(
                "promptfoo: 250 × 4, instant, unstreamed",
                f"{thrice(lambda: promptfoo(bench, 'instant', 250, 32)):.2f} s",
            )
            say("promptfoo: 1,024 paced, unstreamed, once", f"{promptfoo(bench, 'paced', 256, 512):.2f} s")


def workers():
    for count in (1, 2):
        with rig(postgres=True, workers=count) as bench:
            route = bench.route("instant")
            rate = 1000 / thrice(lambda: bench.time_batch(route, 250, stream=False))  # noqa: B023
            say(f"PostgreSQL, Redis and {count} worker(s), instant", f"{rate:,.0f} requests a second")
