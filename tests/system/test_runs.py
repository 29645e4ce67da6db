"""Runs through the API, a real worker and a scripted engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.engine import Drop, chunk, sse, usage
from tests.support.people import admin_of, route_id
from tests.support.processes import free_port, plan, until

PRICES = {"input_price": 1, "output_price": 2}


def outcomes(run):
    return [attempt["outcome"] for attempt in run["attempts"]]


def budget(run):
    return tuple(run["budget"][name] for name in ("reserved", "used", "held"))


def failed_checks(run):
    return {check["name"] for check in run["receipt_checks"] if not check["passed"]}


@pytest.mark.parametrize(("kind", "stream"), [("vllm", True), ("vllm", False), ("zai", True), ("ollama", False)])
def test_the_preview_is_what_is_sent_and_what_is_kept(either, engine, kind, stream):
    raw, key = (
        plan(either.route(engine.url, kind, **PRICES), "é\0", stream=stream),
        {"Idempotency-Key": f"{kind}{stream}"},
    )
    preview = either.api.post("plans/validate", json=raw, headers=key).json()
    assert (preview["valid"], preview["reserved_tokens"], engine.calls) == (True, 300, [])
    run = either.finished(either.api.post("runs", json=raw, headers=key).json()["id"])
    calls = {call.id: call for call in engine.calls}
    assert [calls[attempt["id"]].body for attempt in run["attempts"]] == [one["body"] for one in preview["requests"]]
    assert (run["status"], budget(run), failed_checks(run)) == ("complete", (300, 9, 0), set())
    assert run["budget"]["used_usd"] == pytest.approx((7 * len(calls) + 9 * 2) / 1e6)
    assert [one["content"] for one in run["candidates"]] == [
        f"answer {one['attempt']} {one['choice_index']}" for one in run["candidates"]
    ]
    receipt = either.api.get(f"runs/{run['id']}/attempts/{run['attempts'][0]['id']}").json()
    assert receipt["request"] == calls[receipt["id"]].body and "completion_tokens" in receipt["reply"]


def test_a_key_launches_once(either, engine):
    raw, key = plan(either.route(engine.url)), {"Idempotency-Key": "twice"}
    with ThreadPoolExecutor(8) as pool:
        (run,) = set(pool.map(lambda _: either.api.post("runs", json=raw, headers=key).json()["id"], range(8)))
    either.finished(run)
    assert len(engine.calls) == 1
    assert (
        either.api.post("runs", json=raw | {"count": 2}, headers=key).json()["problems"][0]["code"]
        == "idempotency-key-reused"
    )


def test_refusals(site, engine):
    name = site.route(engine.url)
    refused = site.api.post("runs", json=plan(name, count="3"))
    assert (refused.status_code, refused.json()["problems"][0]["code"], engine.calls) == (
        422,
        "candidate-count-below-one",
        [],
    )
    assert site.api.post("runs", content=b"{").status_code == 422
    assert (
        site.api.post("routes", json={"name": name, "kind": "vllm", "model": "m"}).json()["problems"][0]["field"]
        == "name"
    )
    assert site.api.get(f"runs/{10**30}").status_code == 404
    assert "Plan" in site.api.get("openapi.json").json()["components"]["schemas"]


def test_a_warning_and_identical_candidates_are_recorded(site, engine):
    engine.script = lambda call: call.answer("same", "same", "other")
    run = site.run(site.route(engine.url, "sglang"), strategy="single-request")
    assert [warning["code"] for warning in run["warnings"]] == ["n-discouraged"]
    assert [one["identical_to"] for one in run["candidates"]] == [[1], [0], []]


def test_nul_and_surrogates_are_stored(either, engine):
    odd = {"id": "a\0\ud800", "model": "\0", "usage": {"prompt_tokens": 1, "completion_tokens": 2, "\0": float("nan")}}
    call = {"id": "\0", "function": {"name": "\udc00", "arguments": '"\\u0000\0"'}}
    engine.script = lambda one: one.stream(chunk("a\0\ud83d", tool_calls=[call]), chunk("\ude00", 0, "stop\0") | odd)
    run = either.run(either.route(engine.url), count=1)
    assert (run["candidates"][0]["content"], outcomes(run), budget(run)) == ("a\ufffd😀", ["answered"], (100, 2, 0))


def test_a_lost_request_is_held_reconciled_and_replaced_by_a_person(either, engine):
    async def second_drops(call):
        if call.body["seed"] == 1:
            raise Drop
        await call.answer()

    engine.script = second_drops
    run = either.run(either.route(engine.url, "openai", **PRICES), sampling={"seed": 0})
    assert (run["status"], outcomes(run), budget(run)) == (
        "partial",
        ["answered", "unknown", "answered"],
        (300, 6, 100),
    )
    assert failed_checks(run) == {"count-matches", "finish-reasons-present", "usage-present"}
    assert len(engine.calls) == 3 and run["selection"]["index"] in (0, 2)

    settle = f"runs/{run['id']}/attempts/{run['attempts'][1]['id']}/reconcile"
    assert either.api.post(settle, json={"billed": True, "output_tokens": 40}).status_code == 422
    either.api.post(settle, json={"billed": True, "input_tokens": 7, "output_tokens": 4000}).raise_for_status()
    assert either.api.post(settle.replace("reconcile", "reopen")).json()["budget"] == run["budget"]
    assert either.api.post(settle.replace("reconcile", "reopen")).json()["problems"][0]["code"] == "not-reconciled"
    run = either.api.post(settle, json={"billed": True, "input_tokens": 7, "output_tokens": 40}).json()
    assert (budget(run), run["attempts"][1]["reconciled"]["by"]) == ((300, 46, 0), "admin")
    assert either.api.post(settle, json={"billed": False}).status_code == 422

    for _ in range(2):
        either.api.post(f"runs/{run['id']}/candidates/1/replace").raise_for_status()
    run = either.finished(run["id"])
    assert (outcomes(run), budget(run), len(engine.calls)) == (
        ["answered", "unknown", "answered", "answered"],
        (400, 49, 0),
        4,
    )
    assert run["candidates"][3]["replaces"] == 1 and engine.calls[3].body["seed"] == 3


@pytest.mark.parametrize(("metered", "expected"), [(True, (100, 0, 100)), (False, (100, 100, 0))])
def test_missing_usage_is_held_or_estimated_and_never_zero(site, engine, metered, expected):
    engine.script = lambda call: call.stream(chunk("a", 0, "stop"))
    run = site.run(site.route(engine.url, metered=metered), count=1)
    assert (run["status"], budget(run), run["attempts"][0]["estimated"]) == ("complete", expected, not metered)


def test_usage_above_the_reservation_is_charged_and_flagged(site, engine):
    engine.script = lambda call: call.stream(chunk("a", 0, "stop"), usage(250))
    run = site.run(site.route(engine.url), count=1)
    assert (budget(run), failed_checks(run)) == ((100, 250, 0), {"usage-within-reservation"})


def test_a_rate_limit_backs_off_as_asked_without_holding_room(site, engine):
    engine.script = lambda call: call.answer() if call.number else call.respond(429, {}, retry_after=3)
    run = site.run(site.route(engine.url, "zai", max_concurrency=1), count=2, timeout_seconds=2.9)
    assert (run["status"], outcomes(run), budget(run)) == ("complete", ["refused", "answered", "answered"], (200, 6, 0))
    assert engine.calls[2].id == run["candidates"][0]["attempt"] and engine.calls[2].at - engine.calls[0].at >= 3


def test_failed_connections_are_tried_a_bounded_number_of_times(site):
    run = site.run(site.route(f"http://127.0.0.1:{free_port()}/v1", metered=True))
    assert (run["status"], outcomes(run), budget(run)) == ("failed", ["unsent"] * 4, (300, 0, 0))
    assert "gave up after 4 tries" in run["candidates"][0]["reason"]


def test_an_empty_balance_stops_the_unsent_siblings(site, engine):
    engine.script = lambda call: call.respond(429, {"error": {"code": "1113", "message": "Insufficient balance"}})
    run = site.run(site.route(engine.url, "zai", max_concurrency=1))
    assert (outcomes(run), budget(run), len(engine.calls)) == (["refused", "unsent", "unsent"], (300, 0, 0), 1)


async def half_then_silence(call):
    await call.start()
    await call.send(sse(chunk("So far")))
    await call.hang()


def test_cancel_closes_the_connection_keeps_the_text_and_sends_no_more(either, engine):
    engine.script = half_then_silence
    started = either.launch(either.route(engine.url, "zai", max_concurrency=1))
    until(lambda: either.read(started)["candidates"][0]["content"])
    either.api.post(f"runs/{started}/cancel").raise_for_status()
    run = either.finished(started)
    assert (run["status"], outcomes(run), budget(run)) == ("cancelled", ["cancelled"] * 3, (300, 0, 100))
    assert run["candidates"][0]["content"] == "So far" and len(engine.calls) == 1
    until(lambda: engine.calls[0].hung_up)


def test_a_queued_run_is_never_sent_to_a_new_address(site, engine):
    engine.script = half_then_silence
    name = site.route(engine.url, max_concurrency=1)
    first, second = site.launch(name), site.launch(name)
    until(lambda: engine.calls)
    site.api.patch(
        f"routes/{route_id(site, name)}", json={"base_url": f"{engine.url}/new", "model": "new"}
    ).raise_for_status()
    site.api.post(f"runs/{first}/cancel")
    run = site.finished(second)
    assert (outcomes(run), len(engine.calls), run["route"]["model"]) == (["unsent"], 1, "m")


def test_requests_a_minute(site, engine):
    started = site.launch(site.route(engine.url, "ollama", requests_per_minute=2))
    until(lambda: outcomes(site.read(started)) == ["answered", "answered", "pending"])
    site.run(site.route(engine.url))
    assert site.api.post(f"runs/{started}/cancel").json()["status"] == "cancelled" and len(engine.calls) == 3


def test_concurrency_holds_across_workers(team, engine):
    engine.script = lambda call: call.answer(pause=0.03)
    name = team.route(engine.url, "ollama", max_concurrency=5)
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: team.run(name, count=4), range(24)))
    assert {run["status"] for run in runs} == {"complete"} and (len(engine.calls), engine.peak) == (96, 5)


def test_a_hundred_launches_against_room_for_ten(either, engine):
    engine.script = lambda call: call.stream(*(chunk("a", index, "length") for index in range(3)), usage(300))
    raw = plan(either.route(engine.url, monthly_tokens=3000))
    with ThreadPoolExecutor(100) as pool:
        answers = list(pool.map(lambda _: either.api.post("runs", json=raw), range(100)))
    assert sorted(answer.status_code for answer in answers) == [201] * 10 + [422] * 90
    assert {problem["code"] for answer in answers for problem in answer.json().get("problems", [])} == {
        "allowance-exceeded"
    }


def test_a_stream_resumes_and_holds_no_connection(team, engine):
    engine.script = half_then_silence
    started, cookies = team.launch(team.route(engine.url), count=1), admin_of(team).cookies
    # More viewers than the pool has connections.
    with httpx.Client(cookies=cookies, trust_env=False, timeout=20) as client:
        url = f"{team.url}/runs/{started}/events"
        streams = [client.send(client.build_request("GET", url), stream=True) for _ in range(40)]
        for lines in (viewers := [stream.iter_lines() for stream in streams]):
            last = next(line for line in lines if line.startswith("id: "))[4:]
            assert json.loads(next(line for line in lines if line.startswith("data"))[6:]) == [[0, "content", "So far"]]
        with client.stream("GET", url, headers={"Last-Event-ID": last}) as resumed:
            assert next(line for line in resumed.iter_lines() if line.startswith("event")) == "event: change"
        team.api.post(f"runs/{started}/cancel").raise_for_status()
        assert "event: change" in viewers[0]


def test_stopping_early_releases_the_rest(site, engine):
    engine.script = lambda call: call.answer("no" if call.number < 2 else "yes")
    selection = {"checks": [{"type": "equals", "expected": "yes"}], "stop_early": {"when": "pass", "wave": 2}}
    run = site.run(site.route(engine.url, max_candidates=8), count=7, selection=selection)
    assert (run["status"], budget(run), len(engine.calls), failed_checks(run)) == ("complete", (700, 4, 0), 4, set())
    assert [one["verdict"] for one in run["candidates"]][4:] == ["undrawn"] * 3

    engine.script = lambda call: call.answer("42")
    run = site.run(run["route"]["name"], count=7, selection={"rank_by": "vote", "stop_early": {"when": "vote"}})
    assert budget(run) == (700, 4, 0)


async def judged(call):
    if call.body["messages"][0]["role"] != "system":
        return await call.answer("poor", "good", "poor")
    (winner,) = (label for label, text in json.loads(call.prompt)["answers"].items() if text == "good")
    await call.answer(json.dumps({"reason": "It is good.", "winner": winner}))


def test_a_judge_is_a_reserved_and_receipted_attempt(either, engine):
    engine.script = judged
    name = either.route(engine.url)
    run = either.run(name, selection={"rank_by": "judge", "judge": {"route": name, "max_tokens": 50}})
    assert [(one["purpose"], one["outcome"]) for one in run["attempts"]] == [
        ("draw", "answered"),
        ("judge", "answered"),
    ]
    assert (run["selection"]["index"], budget(run)) == (1, (350, 3 + engine.calls[1].billed, 0))
    assert "It is good." in run["selection"]["reason"]


def test_a_judge_with_nothing_to_compare_is_not_paid(site, engine):
    engine.script = lambda call: call.answer("same", "same", "same")
    name = site.route(engine.url)
    run = site.run(name, selection={"rank_by": "judge", "judge": {"route": name}})
    assert (run["selection"]["index"], budget(run), len(engine.calls)) == (0, (556, 3, 0), 1)


def test_trials_and_overrides_leave_the_automatic_result(site, engine):
    engine.script = judged
    name = site.route(engine.url)
    url = f"runs/{site.run(name)['id']}"
    assert (
        site.api.post(f"{url}/trials", json={"checks": [{"type": "contains", "phrases": ["good"]}]}).json()[
            "selection"
        ]["index"]
        == 1
    )
    assert len(engine.calls) == 1
    site.api.post(f"{url}/trials", json={"rank_by": "judge", "judge": {"route": name}}).raise_for_status()
    assert until(lambda: site.api.get(url).json()["decisions"][1]["selection"])["index"] == 1
    run = site.api.post(f"{url}/override", json={"index": 1, "note": "Better"}).json()
    assert (run["selection"]["index"], run["selection"]["automatic"]["index"], run["status"]) == (1, 0, "complete")
    assert run["budget"]["reserved"] == 556


def test_deleting_erases_the_text_and_keeps_the_figures(install, engine):
    site, secret = install().serve(), "zebra-crossing-text"
    engine.script = lambda call: call.answer(secret, "b", "c")
    run = site.run(site.route(engine.url), secret, selection={"checks": [{"type": "contains", "phrases": [secret]}]})
    site.api.post(f"runs/{run['id']}/override", json={"index": 0, "note": secret})
    erased = site.api.delete(f"runs/{run['id']}")
    assert secret not in erased.text and budget(erased.json()) == budget(run)
    assert site.api.get(f"runs/{run['id']}/attempts/{run['attempts'][0]['id']}").json()["reply"] is None
    assert admin_of(site).get(f"/runs/{run['id']}").status_code == 200
    assert secret not in site.command("dumpdata", "planner", "runs").stdout
    assert not any(secret.encode() in path.read_bytes() for path in (site.folder / "data").iterdir())
