"""Odd replies, as bytes on a real socket, and the candidates that they must give."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner import blobs
from planner.route import Usage
from runs.collector import Collector, Expected
from runs.engines.sse import Splitter
from tests.support.engine import chunk, sse, token, usage
from tests.support.wire import exchange

DONE = b"[DONE]"
STOP = chunk(finish="stop")


def whole(*choices, output=5):
    listed = [
        {"index": index, "message": {"content": text}, "finish_reason": finish} for index, text, finish in choices
    ]
    return json.dumps(usage(output) | {"choices": listed}).encode()


def fragment(arguments, name=None, **identity):
    return identity | {"function": {"name": name, "arguments": arguments}}


# Name: n, body, outcome, and each candidate's content and state.
CASES = {
    "out of order": (2, sse(chunk("b", 1), chunk("a"), chunk("B", 1, "stop"), STOP, DONE), None, "a finished|bB finished"),
    "all under index 0": (2, sse(chunk("a"), chunk("b"), STOP, DONE), None, "ab doubtful| missing"),
    "endings under index 0": (2, sse(chunk("a"), chunk("b", 1), STOP, chunk("A"), STOP, DONE), None, "aA doubtful|b doubtful"),
    "two choices share an index": (3, sse(chunk("a", 0, "stop"), chunk("b", 0, "stop"), chunk("c", 2, "stop"), DONE), None, "ab doubtful| missing|c finished"),
    "index counts chunks": (1, sse(chunk("a"), chunk("b", 1), chunk("c", 2, "stop"), DONE), None, "abc finished"),
    "index counts from 1": (1, sse(chunk("a", 1), chunk("b", 2, "stop"), DONE), None, "ab finished"),
    "two choices for one": (1, sse(chunk("a"), chunk("x", 1), chunk("b", 0, "stop"), chunk("y", 1, "stop"), DONE), None, "ab finished"),
    "a second choice after the first": (1, sse(chunk("a", 0, "stop"), chunk("x", 1, "stop"), DONE), None, "a finished"),
    "message beside delta": (1, sse({"choices": [{"delta": {"content": "a"}, "message": {"content": "a"}}]}, STOP), None, "a finished"),
    "absent index among several": (2, sse(chunk("a", 0, "stop"), chunk("?", None), chunk("b", 1, "stop"), DONE), None, "a doubtful|b doubtful"),
    "surplus index": (2, whole((0, "a", "stop"), (1, "b", "stop"), (2, "c", "stop")), None, "a finished|b finished"),
    "duplicate index": (2, whole((0, "a", "stop"), (0, "b", "stop")), None, "a doubtful| missing"),
    "missing index": (3, whole((2, "c", "stop"), (0, "a", "stop")), None, "a finished| missing|c finished"),
    "n ignored": (2, whole((0, "a", "stop")), None, "a finished| missing"),
    "one truncated": (2, whole((0, "a", "length"), (1, "b", "stop")), None, "a truncated|b finished"),
    "finish repeated": (1, sse(chunk("a", 0, "stop"), chunk(finish="length"), DONE), None, "a finished"),
    "one finish for two": (2, sse(chunk("a"), chunk("b", 1, "stop"), DONE), None, "a unended|b finished"),
    "empty string reason": (1, sse(chunk("a", 0, ""), chunk("b", 0, "length"), DONE), None, "ab truncated"),
    "no reason": (1, sse(chunk("a"), DONE), None, "a unended"),
    "no reason and no DONE": (1, sse(chunk("a")), "broken", "a failed"),
    "abort": (1, sse(chunk("a", 0, "abort"), DONE), None, "a aborted"),
    "sensitive": (1, sse(chunk("a", 0, "sensitive"), DONE), None, "a filtered"),
    "network error": (1, sse(chunk("a", 0, "network_error"), DONE), None, "a failed"),
    "unknown reason": (1, sse(chunk("a", 0, "tired"), DONE), None, "a failed"),
    "error event": (2, sse(chunk("a", 0, "stop"), chunk("b", 1), {"error": "oom"}, DONE), "broken", "a finished|b failed"),
    "null error": (1, sse(chunk("a", 0, "stop") | {"error": None}), None, "a finished"),
    "error field": (1, b'error: {"code": 400, "message": "no"}\n\n' + sse(DONE), "broken", " failed"),
    "event named error": (1, sse(chunk("a")) + b"event: error\ndata: no\n\n" + sse(DONE), "broken", "a failed"),
    "error in a whole 200": (1, b'{"error": {"message": "no"}}', "broken", " failed"),
    "zero bytes": (1, b"", "broken", " failed"),
    "no choices": (1, sse(usage(0, 9000), DONE), "broken", " failed"),
    "a page": (1, b"<html>Blocked</html>", "broken", " failed"),
    "comments and empty events": (1, b": ping\n\ndata:\n\n\n" + sse(chunk("a", 0, "stop")), None, "a finished"),
    "unicode line ends": (1, 'data: {"choices":[{"delta":{"content":"a\u2028\x85😅"},"finish_reason":"stop"}]}\r\n\r\n'.encode(), None, "a\u2028\x85😅 finished"),
    "last event unterminated": (1, sse(chunk(None), chunk("a", 0, "stop")).rstrip(), None, "a finished"),
    "an event is not JSON": (1, sse(chunk("a"), b'{"choices": [{"del', chunk("c", 0, "stop"), DONE), None, "ac doubtful"),
    "NUL": (1, sse(chunk("a\0\\u0000", 0, "stop")), None, "a\ufffd\\u0000 finished"),
    "surrogates": (1, sse(chunk("\ud83d"), chunk("\ude00\udc00"), chunk("\ud83d", 0, "stop")), None, "😀\ufffd\ufffd finished"),
    "infinity": (1, sse(chunk("a", 0, "stop", [token("a", float("-inf"))])), None, "a finished"),
    "wrong types": (1, sse(7, {"choices": [7, {"delta": {"content": 7, "tool_calls": 7}}]}, chunk("a", 0, "stop")), None, "a finished"),
}  # fmt: skip


@pytest.mark.parametrize(("n", "body", "outcome", "expected"), CASES.values(), ids=CASES)
def test_kinds_of_reply(engine, n, body, outcome, expected):
    reply = exchange(engine, body, n=n)
    assert "|".join(f"{one.content} {one.state}" for one in reply.drawn) == expected
    assert (reply.failure and reply.failure.outcome) == outcome
    assert all(bool(one.defect) != (one.state == "finished") for one in reply.drawn)
    assert len(engine.calls) == 1


def counted(text, output, index=0, finish=None):
    return usage(output) | chunk(text, index, finish)


@pytest.mark.parametrize(
    ("n", "body", "output"),
    [
        (1, sse(chunk("a", 0, "stop"), usage(3) | {"choices": None}, DONE), 3),
        (1, sse(counted("a", 1), counted("b", 2, 0, "stop"), DONE), 2),
        (2, sse(counted("a", 1, 0, "stop"), counted("b", 1, 1, "stop"), usage(2), DONE), 2),
        (1, sse(usage(0, 9000), DONE), 0),
        (1, sse(chunk("a", 0, "stop"), DONE), None),
        (1, sse(counted("a", 1), counted("b", 1, 0, "stop"), DONE), None),
        (1, sse(counted("a", 1), chunk("b", 0, "stop"), DONE), None),
        (1, sse(counted("a", 1), {"error": "oom"}), None),
        (2, sse(counted("a", 5, 0, "stop"), counted("b", 5, 1, "stop"), DONE), None),
        (2, whole((0, "a", "length"), (1, "b", "stop"), output=100), None),
        (1, whole((0, "a", "stop"), output=0), None),
        (1, whole((0, "a", "stop"), output=-4), None),
        (1, sse(STOP, usage(0, 0)), None),
        (1, sse(chunk("a", 0, "stop"), {"usage": usage(5)["usage"] | {"total_tokens": 915}}), None),
    ],
)
def test_usage_is_believed_only_when_it_is_final_and_whole(engine, n, body, output):
    believed = exchange(engine, body, n=n).usage
    assert (believed and believed.output) == output


def test_cached_and_reasoning_tokens(engine):
    details = {"prompt_tokens_details": {"cached_tokens": 2}, "completion_tokens_details": {"reasoning_tokens": 3}}
    reply = exchange(engine, sse(chunk("a", 0, "stop"), {"usage": usage(5)["usage"] | details}))
    assert reply.usage == Usage(7, 5, 2, 3)


@pytest.mark.parametrize(
    ("events", "opens", "reasoning", "content", "defect"),
    [
        ([chunk(reasoning="x", reasoning_content="x"), chunk(reasoning="y"), chunk("a"), STOP], False, "xy", "a", ""),
        ([chunk("<thi"), chunk("nk>x</th"), chunk("ink>\na"), STOP], False, "x", "a", ""),
        ([chunk("x</think>a"), STOP], False, "", "x</think>a", ""),
        ([chunk("x</think>a"), STOP], True, "x", "a", ""),
        ([chunk(reasoning="x", finish="length")], False, "x", "", "spent on reasoning"),
        ([chunk(reasoning="x"), STOP], False, "x", "", "may be in its reasoning"),
        ([chunk(reasoning="x" * 3_000_000), chunk(finish="length")], False, "x" * 3_000_000, "", "spent"),
    ],
    ids=range(7),
)
def test_reasoning(engine, events, opens, reasoning, content, defect):
    reply = exchange(engine, sse(*events), opens_thinking=opens)
    (one,) = reply.drawn
    assert (one.reasoning, one.content, reply.failure) == (reasoning, content, None)
    assert defect in one.defect and bool(defect) == bool(one.defect)


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment('{"a"', "f", id="1"), fragment(":1}"), fragment("{}", "g", id="2")],
        [fragment('{"a":1}', "f", id="1", index=0), fragment("{", "g", id="2", index=0), fragment("}", index=0)],
        [fragment('{"a"', "f", id="1", index=0), fragment("{}", "g", id="2", index=1), fragment(":1}", "f", index=0)],
    ],
)
def test_tool_fragments_beside_a_text_choice(engine, fragments):
    events = [*(chunk(tool_calls=[one]) for one in fragments), chunk("text", 1, "stop"), chunk(finish="tool_calls")]
    calling, talking = exchange(engine, sse(*events), n=2).drawn
    assert [tuple(call["function"].values()) for call in calling.tool_calls] == [("f", '{"a":1}'), ("g", "{}")]
    assert (calling.state, talking.content, talking.tool_calls) == ("finished", "text", [])


@pytest.mark.parametrize(
    ("text", "entries", "pieces", "span"),
    [
        ("ab", [token("a", -9999), token("b", None)], [("a", None), ("b", None)], ""),
        ("春", [token("\\xe6\\x98", -1), token("\\xa5", -2)], [("春", -3)], "answer"),
        ("春", [token("æĺ¥", -1) | {"bytes": list("春".encode())}], [("春", -1)], "answer"),
        ("春", [token("æĺ¥", -1)], [("æĺ¥", -1)], "unaligned"),
        ("a b c", [token("a", -1), token(" c", -2)], [("a", -1), (" b", None), (" c", -2)], ""),
        (
            "<think>a</think>\n\na",
            [token(t, -1) for t in ("<think>", "a", "</think>", "\n\n")] + [token("a", -2)],
            [("a", -2)],
            "answer",
        ),
        ("a", [token("a", -1), token("<|im_end|>", -5)], [("a", -1)], "answer"),
    ],
)
def test_token_probabilities_are_laid_over_the_content(engine, text, entries, pieces, span):
    scores = exchange(engine, sse(chunk(text), chunk(logprobs=entries), STOP)).drawn[0].scores
    assert ([piece[:2] for piece in scores.pieces], scores.span) == (pieces, span)


def test_alternatives_are_sorted_and_the_chosen_one_is_found(engine):
    entries = [token("a", -2, ("a", -2), ("x", -1)), token("b", -9, ("y", -1))]
    first, second = exchange(engine, sse(chunk("ab", 0, "stop", entries))).drawn[0].scores.pieces
    assert (first.alternatives, first.chosen, second.chosen) == ([("x", -1), ("a", -2)], 1, -1)


PIECES = st.lists(st.text(st.sampled_from("a 春😅\u2028\r\n\x85:"), min_size=1, max_size=3), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(PIECES, min_size=1, max_size=4), st.sampled_from([b"\n", b"\r\n", b"\r"]), st.data())
def test_any_interleaving_and_any_split_give_the_same_candidates(choices, newline, data):
    queues = [[*(chunk(piece, i) for piece in pieces), chunk(None, i, "stop")] for i, pieces in enumerate(choices)]
    order = data.draw(st.permutations([i for i, queue in enumerate(queues) for _ in queue]))
    raw = sse(*(json.dumps(queues[i].pop(0), ensure_ascii=False).encode() for i in order)).replace(b"\n", newline)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(raw)), max_size=40)))
    splitter, collector, live = Splitter(), Collector(Expected(len(choices), 100)), [""] * len(choices)
    for start, end in zip([0, *cuts], [*cuts, len(raw)], strict=True):
        for event, _ in splitter.feed(raw[start:end]):
            collector.feed(json.loads(event))
        for index, _, text in collector.fresh():
            live[index] += text
    expected = ["".join(pieces) for pieces in choices]
    assert [(one.content, one.state) for one in collector.close().drawn] == [(text, "finished") for text in expected]
    assert live == expected


@pytest.mark.parametrize("size", [10, 2**21])
def test_a_raw_reply_comes_back_as_it_was_packed(size):
    assert blobs.unpack(memoryview(blobs.pack_tightly(b"BZh" * size))) == b"BZh" * size
