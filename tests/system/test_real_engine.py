"""Against a real server: LINEUP_TEST_ENGINE="vllm http://127.0.0.1:8001/v1 MODEL" pytest tests/system/test_real_engine.py"""

import os

import pytest

from planner.contracts import CONTRACTS
from tests.support.processes import until
from tests.system.test_runs import failed_checks, outcomes
from tests.system.test_team import probe

pytestmark = pytest.mark.skipif("LINEUP_TEST_ENGINE" not in os.environ, reason="LINEUP_TEST_ENGINE names no engine")
KIND, URL, MODEL = os.environ.get("LINEUP_TEST_ENGINE", "vllm - -").split()
CONTRACT = CONTRACTS[KIND]
STORY = "Write a very long story about a lighthouse."


@pytest.fixture
def route(site):
    return site.route(URL, KIND, model=MODEL, api_key=os.environ.get("LINEUP_TEST_ENGINE_KEY", ""), max_concurrency=3)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("strategy", ["repeated", "single-request"][: 1 + CONTRACT.takes_n])
def test_three_different_candidates_within_the_cap(site, route, strategy, stream):
    run = site.run(route, STORY, max_tokens=16, strategy=strategy, stream=stream, sampling={"profile": "creative"})
    undercounts = CONTRACT.usage_per_choice and strategy == "single-request" and not stream
    assert (run["status"], failed_checks(run)) == ("complete", {"usage-present"} if undercounts else set())
    assert len({one["content"] for one in run["candidates"]}) == 3 and 3 < run["budget"]["used"] <= 48


@pytest.mark.skipif(not CONTRACT.logprobs, reason="this kind has no token probabilities")
@pytest.mark.parametrize("stream", [True, False])
def test_token_probabilities_spell_the_text(site, route, stream):
    run = site.run(
        route,
        "Repeat exactly: 你好，世界 🎉",
        count=1,
        max_tokens=20,
        logprobs=True,
        top_logprobs=3,
        stream=stream,
        sampling={"temperature": 0},
    )
    view = site.api.get(f"runs/{run['id']}/candidates/0/tokens").json()
    assert view["aligned"] and "".join(piece[0] for piece in view["pieces"]) == run["candidates"][0]["content"]


def test_thinking_off_a_stop_string_and_json(site, route):
    run = site.run(route, "Count from 1 to 9, with commas: 1, 2,", count=1, max_tokens=40, thinking=False, stop=[" "])
    assert run["candidates"][0]["finish_reason"] == "stop" and " " not in run["candidates"][0]["content"]
    if "json_schema" in CONTRACT.response_formats:
        schema = {
            "type": "object",
            "properties": {"p": {"enum": ["high", "low"]}},
            "required": ["p"],
            "additionalProperties": False,
        }
        shape = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
        run = site.run(
            route,
            'Reply {"p": "high"}',
            max_tokens=40,
            response_format=shape,
            selection={"checks": [{"type": "json-schema", "schema": schema}]},
        )
        assert run["selection"]["index"] is not None


@pytest.mark.skipif(not CONTRACT.takes_prefill, reason="this kind cannot continue an answer")
def test_a_started_answer_is_continued(site, route):
    run = site.run(
        route,
        "What is the capital of France?",
        count=1,
        max_tokens=4,
        prefill="The capital of France is",
        sampling={"temperature": 0},
    )
    assert run["candidates"][0]["content"].startswith(" Paris")


def test_cancel_keeps_the_partial_text(site, route):
    started = site.launch(route, STORY, count=1, max_tokens=700, sampling={"temperature": 0})
    until(lambda: site.read(started)["candidates"][0]["content"], 60)
    site.api.post(f"runs/{started}/cancel")
    run = site.finished(started)
    assert outcomes(run) == ["cancelled"] and run["candidates"][0]["content"]


def test_a_probe_finds_out_what_it_is_without_being_told(site):
    generic = site.route(URL, "openai-compatible", model=MODEL, api_key=os.environ.get("LINEUP_TEST_ENGINE_KEY", ""))
    found = probe(site, generic, seconds=180)
    print(found)
    assert (found["n_honoured"], found["cap_honoured"], found["sampling_works"]) == (CONTRACT.takes_n, True, True)
