"""Real engines' exchanges, replayed. LINEUP_TEST_RECORDINGS names another folder of them."""

import json
import os
from pathlib import Path

import pytest

from tests.support.wire import exchange

OURS = Path(__file__).parent.parent / "recordings"
FOLDER = Path(os.environ.get("LINEUP_TEST_RECORDINGS", OURS))
KINDS = {"vllm": "vllm", "sglang": "sglang", "llama.cpp": "llamacpp", "ollama": "ollama"}


def replay(engine, path):
    recording = json.loads(path.read_text())
    asked, kind = recording["request"]["json"], KINDS.get(path.parent.name.split("-")[0], "openai-compatible")
    cap = asked.get("max_tokens") or asked["max_completion_tokens"]
    return recording, exchange(
        engine, recording["body"].encode(), recording["status"], n=asked.get("n", 1), cap=cap, kind=kind
    )


@pytest.mark.parametrize(
    "path",
    sorted(set(FOLDER.glob("*/*.json")) - set(FOLDER.glob("*/models.json"))),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_every_text_reaches_its_own_candidate(engine, path):
    recording, reply = replay(engine, path)
    if recording["status"] != 200:
        assert reply.failure.outcome == "refused" and "It said" in reply.failure.sentence
        return
    body = recording["body"]
    events = [json.loads(line[6:]) for line in body.split("\n") if line.startswith("data: {")] or [json.loads(body)]
    assert bool(reply.failure) == any("error" in event for event in events)
    for index, drawn in enumerate(reply.drawn):
        mine = [choice for event in events for choice in event.get("choices", []) if choice["index"] == index]
        assert drawn.content == "".join(
            (one.get("delta") or one.get("message") or {}).get("content") or "" for one in mine
        )
        assert drawn.finish_reason == next((one["finish_reason"] for one in mine if one.get("finish_reason")), None)
        if drawn.content and any(one.get("logprobs") for one in mine):
            assert drawn.scores.aligned and "".join(piece.text for piece in drawn.scores.pieces) == drawn.content
            assert drawn.scores.coverage == 1


@pytest.mark.parametrize(
    ("name", "output", "states"),
    [
        ("vllm-0.27.1/n3_stream_usage", 48, "truncated truncated truncated"),
        ("llama.cpp-b9222/n3_stream_usage", 48, "truncated truncated truncated"),
        ("llama.cpp-b9222/n3", None, "truncated truncated truncated"),
        ("sglang-0.5.17/n3_stream_no_usage", None, "truncated truncated truncated"),
        ("sglang-0.5.17/stream_error_event", None, "failed failed"),
        ("ollama-0.24.0/n3", 16, "truncated missing missing"),
        ("ollama-0.24.0/n3_stream_usage", 16, "doubtful missing missing"),
        ("vllm-0.27.1/tool_call_required_stream_n2", 48, "truncated truncated"),
    ],
)
def test_each_engines_usage_and_endings(engine, name, output, states):
    _, reply = replay(engine, OURS / f"{name}.json")
    assert (reply.usage and reply.usage.output, " ".join(one.state for one in reply.drawn)) == (output, states)


@pytest.mark.parametrize(
    ("name", "pieces", "comparable"),
    [
        ("ollama-0.24.0/logprobs_utf8_fewshot_stream", ["你好", " 🎉"], True),
        ("llama.cpp-b9222/logprobs_utf8_fewshot", ["你", "好", " 🎉"], False),
        ("sglang-0.5.17/logprobs_utf8", ["你好", "，", "世界🎉🦊"], True),
        ("vllm-0.27.1/logprobs_utf8", list("你好，世界🎉🦊"), True),
        ("vllm-0.27.1/logprobs_utf8_stream", list("你好，世界🎉🦊"), False),
    ],
)
def test_split_characters(engine, name, pieces, comparable):
    scores = replay(engine, OURS / f"{name}.json")[1].drawn[0].scores
    assert ([piece.text for piece in scores.pieces], bool(scores.span)) == (pieces, comparable)
