import json
import shlex

import pytest

from planner.guard import review
from planner.requests import Draws, curl
from tests.planner.test_guard import SNAPSHOT
from tests.support.processes import plan

SAMPLED = {"temperature": 0.8, "top_p": 0.95}
PENALTIES = {"presence_penalty": 0, "frequency_penalty": 0}
ENGINE = SAMPLED | PENALTIES | {"min_p": 0, "top_k": 0}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}


def requests(name, nonce="a", **changes):
    found = review(plan(name, **changes), SNAPSHOT)
    assert found.valid, found.problems
    return Draws(found.plan, found.route, nonce).requests()


@pytest.mark.parametrize(
    ("kind", "count", "rest"),
    [
        ("vllm", 1, ENGINE | {"n": 3, "max_completion_tokens": 100, "repetition_penalty": 1}),
        ("sglang", 3, ENGINE | {"max_completion_tokens": 100, "repetition_penalty": 1, "top_k": -1}),
        ("llamacpp", 3, ENGINE | {"max_tokens": 100, "repeat_penalty": 1}),
        ("ollama", 3, SAMPLED | PENALTIES | {"max_tokens": 100}),
        ("openai", 3, SAMPLED | {"max_completion_tokens": 100}),
        ("openai-compatible", 3, SAMPLED | {"max_tokens": 100}),
    ],
)
def test_bodies(kind, count, rest):
    built = requests(kind, sampling={"seed": 7})
    assert [one.body["seed"] for one in built] == [7, 8, 9][:count]
    assert built[0].url == "http://engine/v1/chat/completions"
    assert built[0].body == {"model": "m", "messages": plan()["messages"], "seed": 7} | STREAM | rest


def test_zai_is_told_everything_and_never_n_or_a_seed():
    built = requests("zai", thinking=False)
    assert len({one.body.pop("request_id") for one in built}) == 3
    explicit = {"max_tokens": 100, "do_sample": True, "thinking": {"type": "disabled"}, "stream": True}
    assert built[0].body == {"model": "m", "messages": plan()["messages"]} | SAMPLED | explicit
    (greedy,) = requests("zai", count=1, sampling={"temperature": 0})
    assert greedy.body["do_sample"] is False and "temperature" not in greedy.body


def test_seeds_are_fresh_for_each_launch_unless_typed():
    assert requests("ollama", "a")[0].body["seed"] != requests("ollama", "b")[0].body["seed"]


def test_extra_template_arguments_keep_the_thinking_switch():
    (built,) = requests("vllm", thinking=False, extra_body={"chat_template_kwargs": {"style": "x"}, "priority": 1})
    assert built.body["chat_template_kwargs"] == {"style": "x", "enable_thinking": False}
    assert built.body["priority"] == 1


def test_curl_keeps_a_prompt_as_text():
    (built,) = requests("vllm", prompt='it\'s $(date) `id` "quoted"')
    words = shlex.split(curl(built).replace("\\\n", ""))
    assert json.loads(words[-1]) == built.body
    assert "Authorization: Bearer $API_KEY" in words
