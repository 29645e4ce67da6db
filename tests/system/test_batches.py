"""Batches, history, exports and the command line. LINEUP_TEST_CHAOS=full makes the restarted batch 10,000 rows."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.engine import Call
from tests.support.people import admin_of
from tests.support.processes import SMALL_MODEL, plan, until


def start(site, route, rows, prompt="{{q}}", **fields):
    rows = [{"q": f"q{number}"} for number in range(rows)] if isinstance(rows, int) else rows
    answer = site.api.post("batches", json={"plan": plan(route, prompt, **fields), "rows": rows, "total_budget": 10**9})
    assert answer.status_code == 201, answer.text
    return answer.json()["id"]


def read(site, batch):
    return site.api.get(f"batches/{batch}").raise_for_status().json()


def ended(site, batch, seconds=60):
    return until(
        lambda: (found := read(site, batch))["status"] not in ("queued", "running") and found, seconds, site.output
    )


def exported(site, path, name="jsonl"):
    return [
        json.loads(line) for line in site.api.get(f"{path}/export?format={name}").raise_for_status().text.splitlines()
    ]


def month(site, route):
    return next(one["tokens_this_month"] for one in site.api.get("routes").json() if one["name"] == route)


def test_a_batch_completes_across_a_kill_with_every_request_accounted_for(install, engine):
    size = 10_000 if os.environ.get("LINEUP_TEST_CHAOS") == "full" else 200
    site = install(LEASE_SECONDS=2).serve()
    engine.script = lambda call: call.answer(pause=0.002)
    route = site.route(engine.url, "openai", max_concurrency=32)
    batch = start(site, route, size, count=4)
    until(lambda: len(engine.calls) > size, 300)
    site.close()
    found = ended(site.serve(), batch, 600)
    attempts = {one["id"]: one for run in exported(site, f"batches/{batch}") for one in run["attempts"]}
    lost = [one for one in attempts.values() if one["outcome"] != "answered"]
    assert len(attempts) == 4 * size and len(lost) <= 64 and {one["outcome"] for one in lost} <= {"unknown"}
    assert len({call.id for call in engine.calls}) == len(engine.calls) and all(
        call.id in attempts for call in engine.calls
    )
    assert (found["rows_done"], found["budget"]["used"], found["budget"]["held"]) == (
        size,
        3 * (4 * size - len(lost)),
        100 * len(lost),
    )
    assert month(site, route) == found["budget"]["used"] + found["budget"]["held"]
    print(f"\n{len(engine.calls)} requests, {len(lost)} unknown")


def test_the_whole_batch_is_refused_before_anything_leaves(either, engine):
    route = either.route(engine.url, monthly_tokens=599)
    answer = either.api.post(
        "batches", json={"plan": plan(route, "{{q}}"), "rows": [{"q": "a"}, {"q": "b"}], "total_budget": 600}
    )
    assert (answer.json()["problems"][0]["code"], month(either, route), engine.calls) == ("allowance-exceeded", 0, [])


def test_pause_resume_cancel_and_a_single_run_goes_first(either, engine):
    engine.script = lambda call: call.answer(pause=0.02)
    route = either.route(engine.url, max_concurrency=1, input_price=1, output_price=1)
    batch, other = start(either, route, 500), start(either, route, [{"q": "other\0"}] * 500)
    assert either.run(route)["status"] == "complete"
    until(lambda: read(either, batch)["rows_done"] > 2 and read(either, other)["rows_done"] > 2)
    either.api.post(f"batches/{other}/cancel")
    assert either.api.post(f"batches/{batch}/pause").json()["status"] == "paused"
    cancelled = ended(either, other)
    until(lambda: not either.api.get(f"runs?batch={batch}&status=running").json()["items"])
    seen = len(engine.calls)
    either.run(route)
    assert len(engine.calls) == seen + 1
    either.api.post(f"batches/{batch}/resume")
    until(lambda: len(engine.calls) > seen + 2)
    either.api.post(f"batches/{batch}/cancel")
    found = ended(either, batch)
    assert (found["status"], found["budget"]["held"], found["budget"]["held_usd"]) == ("cancelled", 0, 0)
    assert month(either, route) == found["budget"]["used"] + cancelled["budget"]["used"] + 18


@pytest.mark.parametrize(
    ("status", "error", "most", "said"), [(429, {"code": "1113"}, 2, "balance"), (500, {}, 24, "in a row")]
)
def test_it_pauses_itself_and_failures_can_be_redrawn(site, engine, status, error, most, said):
    engine.script = lambda call: call.respond(status, {"error": error})
    batch = start(site, site.route(engine.url, "zai"), 40, count=1)
    paused = ended(site, batch)
    assert paused["status"] == "paused" and said in paused["pause_reason"] and len(engine.calls) <= most
    until(lambda: not engine.active)
    engine.script = Call.answer
    site.api.post(f"batches/{batch}/resume")
    failed = ended(site, batch)["statistics"]["counts"]["failure"]
    for _ in range(2):
        site.api.post(
            f"batches/{batch}/redraw", json={"filter": "failure", "max_tokens": 7}, headers={"Idempotency-Key": "a"}
        ).raise_for_status()
    found = ended(site, batch)
    assert (found["status"], found["statistics"]["winners"], found["budget"]["reserved"]) == (
        "complete",
        40,
        4000 + 7 * failed,
    )
    assert len(engine.calls) == 40 + failed and engine.calls[-1].body["max_tokens"] == 7


def test_statistics_reselection_and_exports(either, engine):
    engine.script = lambda call: call.answer(*call.prompt.split("|"))
    rows = [
        {"q": "1|1|2|x", "a": "1"},
        {"q": "x|x|=x|3", "a": "4"},
        {"q": "y|y|y|y", "a": "5"},
        {"q": "7|7|7|6", "a": "6"},
    ]
    selection = {"checks": [{"type": "regex", "pattern": "[0-9]"}], "rank_by": "vote"}
    batch = start(either, either.route(engine.url), rows, count=4, selection=selection, expected={"expected": "{{a}}"})
    figures, path = ended(either, batch)["statistics"], f"batches/{batch}"
    assert figures["counts"] == {"all": 4, "no-winner": 1, "disagreement": 2, "failure": 0}
    assert list(figures["pass_rate"].values()) == pytest.approx([0.75, 0.3006, 0.9544], abs=1e-4)
    assert [point["pass"] for point in figures["pass_at_k"]] == pytest.approx([0.5, 0.625, 0.6875, 0.75])
    assert [rate["share"] for rate in figures["accuracy"].values()] == pytest.approx([3 / 16, 0.25, 0.5])
    assert figures["rejections"] == [{"reason": "Failed “Match a regular expression”", "count": 8}]
    assert [
        row["row"] for row in either.api.get(f"{path}/rows?filter=disagreement&limit=1&after=1").json()["items"]
    ] == [4]

    assert [one["messages"][-1]["content"] for one in exported(either, path, "winners")] == ["1", "3", "7"]
    pairs = [(one["chosen"][0]["content"], one["rejected"][0]["content"]) for one in exported(either, path, "pairs")]
    assert pairs == [("1", "2"), ("1", "x"), ("3", "x"), ("3", "=x"), ("7", "6")]
    sheet = list(csv.DictReader(io.StringIO(either.api.get(f"{path}/export?format=csv").content.decode("utf-8-sig"))))
    assert (len(sheet), sheet[6]["content"], sheet[6]["row.a"]) == (16, "'=x", "4")
    whole = either.api.get(f"{path}/export?format=json").json()
    assert whole["runs"] == exported(either, path) and "data: " in whole["runs"][0]["attempts"][0]["reply"]

    either.api.post(f"{path}/reselect", json={"checks": [{"type": "length", "max": 1}]}).raise_for_status()
    figures = ended(either, batch)["statistics"]
    assert (figures["winners"], figures["pass_rate"]["share"], figures["rejections"], len(engine.calls)) == (
        4,
        1,
        [],
        4,
    )

    assert either.api.delete(path).json()["budget"]["used"] == 16
    assert "1|1" not in either.api.get(f"{path}/rows").text and admin_of(either).get(f"/{path}").status_code == 200


def test_tied_answers_make_no_pair(site, engine):
    engine.script = lambda call: call.answer("one", "two")
    assert exported(site, f"runs/{site.run(site.route(engine.url), count=2)['id']}", "pairs") == []


def test_search_filters_and_marks(either, engine):
    engine.script = lambda call: call.answer("今年的春天来得早 Café" if "spring" in call.prompt else "天春 nothing")
    route = either.route(engine.url)
    spring, other = (either.run(route, prompt, count=1)["id"] for prompt in ("Describe spring", "Describe it"))

    def found(**query):
        return [
            run["id"]
            for run in either.api.get("runs", params={"route": route} | query).raise_for_status().json()["items"]
        ]

    until(lambda: found(q="describe") == [other, spring])
    assert [found(q=q) for q in ("春天", "早", "CAFÉ spring", '"spring" OR*', "!")] == [
        [spring],
        [spring],
        [spring],
        [],
        [],
    ]
    either.api.patch(f"runs/{other}", json={"starred": True, "tags": ["Keep ", "keep"]}).raise_for_status()
    assert found(tag="keep") == found(starred=True) == found(limit=1, member="admin", status="complete") == [other]
    assert (found(before=other), found(until="2020-01-01"), found(result="none")) == ([spring], [], [])
    assert [one["path"] for one in either.api.get(f"runs/{spring}/differences/{other}").json()] == [
        "plan.messages.0.content"
    ]
    either.api.delete(f"runs/{spring}")
    assert found(q="春天") == []


def command(site, tmp_path, verb, raw, *arguments):
    (tmp_path / "plan.json").write_text(json.dumps(raw))
    site.env |= {"LINEUP_URL": site.url, "LINEUP_TOKEN": site.api.headers["authorization"].split()[1]}
    return site.command(verb, tmp_path / "plan.json", *arguments, check=False)


def test_the_command_line(site, engine, tmp_path):
    engine.script = lambda call: call.answer(*["[bold]hi\x1b[2J"] * 3)
    raw = plan(site.route(engine.url))
    assert command(site, tmp_path, "check", raw).stdout == "Valid. It reserves 300 tokens.\n"
    refused = command(site, tmp_path, "run", raw | {"total_budget": 1})
    assert (refused.returncode, engine.calls) == (2, []) and "candidate-output-budget-exceeded" in refused.stderr
    done = command(site, tmp_path, "run", raw)
    assert done.returncode == 0 and "[bold]hi [2J" in done.stdout
    failing = command(site, tmp_path, "run", raw | {"selection": {"checks": [{"type": "json"}]}}, "--json")
    assert (failing.returncode, json.loads(failing.stdout)["selection"]["index"]) == (1, None)


def test_a_batch_with_expected_answers_on_the_local_model(site, tmp_path):
    (tmp_path / "rows.csv").write_text("Sums\n\nQuestion;Answer\nWhat is 2 + 2?;4\nWhat is 1 + 1?;2\n")
    raw = plan(
        site.route(None, "transformers", model=SMALL_MODEL),
        "{{question}}",
        max_tokens=24,
        sampling={"seed": 1, "temperature": 0.3},
    )
    raw["expected"] = {"expected": "{{answer}}", "extract": "last-number"}
    found = json.loads(command(site, tmp_path, "run", raw, "--rows", tmp_path / "rows.csv", "--json").stdout)
    assert [row["row"] for row in found["results"]] == [4, 5] and found["statistics"]["accuracy"]["best_possible"][
        "share"
    ] > 0


def test_a_fuzz_of_the_api_finds_no_500(install, engine, redis):
    site = install().serve()
    route = site.route(engine.url)
    site.run(route), ended(site, start(site, route, 2))
    site.close()
    # With a broker and no worker, whatever routes and plans the fuzzer invents are never sent anywhere.
    site.env |= {"LINEUP_BROKER_URL": redis.url, "LINEUP_SECRET_KEY": "for the fuzz"}
    examples = "200" if os.environ.get("LINEUP_TEST_CHAOS") == "full" else "8"
    fuzz = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{site.serve().url}/api/v1/openapi.json",
        "--checks",
        "not_a_server_error",
    ]
    fuzz += [
        "-H",
        f"Authorization: {site.api.headers['authorization']}",
        "--phases",
        "fuzzing",
        "-n",
        examples,
        "--seed",
        "1",
    ]
    done = subprocess.run([*fuzz, "--suppress-health-check", "all"], cwd=site.folder, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in site.output(), done.stdout[-6000:] + site.output()[-3000:]


def test_the_rest_of_a_tried_file_joins_its_batch_once(either, engine):
    engine.script = lambda call: call.answer("no" if call.prompt == "q6" else f'```json\n{{"q": "{call.prompt}"}}\n```')
    admin, route = admin_of(either), either.route(engine.url, input_price=1, output_price=1)
    read_in = admin.submit("/plan/rows", pasted="id\tq\n" + "".join(f"T{at}\tq{at}\n" for at in range(7))).text
    typed = {"route": route, "count": 1, "max_tokens": 10, "turn.0.role": "user", "turn.0.content": "{{q}}"}
    typed |= {"check.0.type": "json", "upload": re.search(r'name="upload" value="(\d+)"', read_in)[1]}
    url = admin.submit("/batches/confirm", **typed, action="trial").headers["HX-Redirect"]
    tried = ended(either, batch := url.rpartition("/")[2])
    for _ in range(2):
        admin.submit(f"{url}/rest")
        found = ended(either, batch)
    assert (tried["rows"], found["rows"], found["status"], len(engine.calls)) == (5, 7, "complete", 7)
    assert (found["budget"]["reserved"], found["budget"]["held"], found["budget"]["held_usd"]) == (70, 0, 0)
    assert found["statistics"]["rejections"] == [{"reason": "Not JSON", "count": 1}]
    text = either.api.get(f"batches/{batch}/export?format=answers").content.decode("utf-8-sig")
    answers = [(line["row.id"], line["answer"]) for line in csv.DictReader(io.StringIO(text))]
    assert answers == [*((f"T{at}", f'{{"q": "q{at}"}}') for at in range(6)), ("T6", "")]


def test_an_answer_in_prose_is_exported_whole(site, engine):
    engine.script = lambda call: call.answer("It prints\n```\n42\n```\nbut should print 17.")
    text = site.api.get(f"runs/{site.run(site.route(engine.url), count=1)['id']}/export?format=answers").text
    assert next(csv.DictReader(io.StringIO(text)))["answer"].endswith("should print 17.")
