"""What is known of a request when it fails, on real sockets."""

import asyncio
import math
import ssl
import subprocess
from dataclasses import replace

import pytest

from planner import blobs
from runs.collector import Collector, Expected
from runs.collector.text import Masker
from runs.engines.local import Local
from runs.worker.flight import CANCELLED, Flight
from tests.support.engine import Drop, Engine, chunk, sse
from tests.support.processes import free_port
from tests.support.wire import exchange, job, receipts

KEY = "sk-live/0123456789abcdef"


def test_a_refused_connection_is_unsent():
    (receipt,) = receipts(job(f"http://127.0.0.1:{free_port()}/v1"))
    assert (receipt.reply.failure.outcome, receipt.reply.failure.retry) == ("unsent", True)


def test_a_hang_up_after_the_request_is_unknown_although_httpx_calls_it_a_connect_error(engine):
    async def hang_up(call):
        raise Drop

    failure = exchange(engine, hang_up).failure
    assert (failure.outcome, failure.retry, len(engine.calls)) == ("unknown", False, 1)


def test_a_hang_up_on_a_reused_connection_is_not_resent(engine):
    async def second_fails(call):
        if call.number:
            raise Drop
        await call.respond(200, sse(chunk("a", 0, "stop")), set_cookie="session=1")

    engine.script = second_fails
    assert receipts(job(engine.url), job(engine.url))[1].reply.failure.outcome == "unknown"
    first, second = engine.calls
    assert first.writer is second.writer and "cookie" not in second.headers


def test_a_drop_keeps_the_partial_text(engine):
    async def half(call):
        await call.start()
        await call.send(sse(*[chunk("a")] * 500))
        raise Drop

    reply = exchange(engine, half)
    assert (reply.failure.outcome, reply.drawn[0].content) == ("broken", "a" * 500)


def test_silence_is_unknown_at_the_deadline(engine):
    failure = exchange(engine, lambda call: call.hang(), deadline=0.4).failure
    assert (failure.outcome, failure.cause, len(engine.calls)) == ("unknown", "deadline", 1)


@pytest.mark.parametrize(
    ("piece", "cause"), [(b": ping\n\n", "stalled"), (sse(chunk("")), "stalled"), (sse(chunk("a")), "deadline")]
)
def test_heartbeats_are_not_progress_and_text_is(engine, piece, cause):
    async def trickle(call):
        await call.start()
        while True:
            await call.send(piece)
            await asyncio.sleep(0.02)

    assert exchange(engine, trickle, deadline=1.5, patience=(0.7, 0.7)).failure.cause == cause


@pytest.mark.parametrize("piece", [sse(chunk("word " * 200)), b"data: " + b"x" * 2**20], ids=["text", "one line"])
def test_a_server_that_never_stops_is_cut_off(engine, piece):
    async def flood(call):
        await call.start()
        while True:
            await call.send(piece)
            await asyncio.sleep(0)

    reply = exchange(engine, flood)
    assert reply.failure.cause == "overrun" and len(reply.drawn[0].content) < 100_000


@pytest.mark.parametrize(
    ("kind", "status", "error", "expected"),
    [
        ("zai", 429, {"code": "1302"}, "refused retry"),
        ("zai", 429, {"code": "1305"}, "refused retry"),
        ("zai", 429, {"code": "1113"}, "refused stop"),
        ("zai", 429, {"code": 1308}, "refused stop"),
        ("zai", 429, {"code": "1311"}, "refused stop"),
        ("zai", 400, {"code": "1301"}, "unknown"),
        ("zai", 400, {"code": "1231"}, "unknown"),
        ("zai", 400, {"code": "1210"}, "refused"),
        ("vllm", 401, "Unauthorized", "refused stop"),
        ("openai", 429, {"code": "insufficient_quota"}, "refused stop"),
        ("openai-compatible", 402, {"code": {}}, "refused stop"),
        ("llamacpp", 503, {"type": "unavailable_error"}, "refused retry"),
        *(("sglang", status, {}, "unknown") for status in (408, 500, 502, 503, 504)),
    ],
)
def test_errors_are_classified_by_what_they_prove(engine, kind, status, error, expected):
    failure = exchange(engine, {"error": error}, status, kind=kind).failure
    assert failure.outcome + " retry" * failure.retry + " stop" * failure.stops_siblings == expected


def test_a_gateways_page_is_reported_in_brief(engine):
    sentence = exchange(engine, b"<html>Gateway " + b"x" * 9000, 504, {"content_type": "text/html"}).failure.sentence
    assert "504, text/html" in sentence and "<html>Gateway" in sentence and len(sentence) < 600


def test_redirects_are_not_followed(engine):
    failure = exchange(engine, b"", 307, {"location": f"{engine.url}/elsewhere"}).failure
    assert (failure.outcome, len(engine.calls)) == ("refused", 1)


@pytest.mark.parametrize(
    ("status", "body"),
    [(401, {"error": f"Bad key {KEY}"}), (200, sse(chunk(KEY), {"error": KEY})), (200, KEY.encode())],
)
def test_an_echoed_key_is_masked(engine, status, body):
    engine.script = lambda call: call.respond(status, body, x_request_id=KEY)
    (receipt,) = receipts(job(engine.url, key=KEY))
    assert engine.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in repr(receipt) and b"[secret]" in blobs.unpack(receipt.raw)


def test_a_placeholder_key_does_not_spoil_the_text(engine):
    assert exchange(engine, sse(chunk("anything goes", 0, "stop")), key="anything").drawn[0].content == "anything goes"


def test_a_private_ca_is_trusted_only_where_it_is_set(tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    engine = Engine(context)
    trusting, wary = receipts(job(engine.url, ca=(tmp_path / "cert").read_text()), job(engine.url))
    engine.close()
    assert (trusting.reply.failure, wary.reply.failure.cause, len(engine.calls)) == (None, "tls", 1)


def test_a_key_split_between_deltas_never_reaches_the_journal():
    collector, live = Collector(Expected(1, 100), Masker([KEY])), ""
    for piece in ("It is ", KEY[:9], KEY[9:], " so"):
        collector.feed(chunk(piece))
        live += "".join(text for _, _, text in collector.fresh())
    assert live == "It is [secret] so"


def test_a_cancel_during_a_deadlines_stop_leaves_nothing_for_the_next_request(monkeypatch):
    # A model's process that is slow to stop.
    script = """import json, sys, time
for line in sys.stdin:
    if line != "stop\\n":
        print(json.dumps({"lineup": {"a": "b"}}), flush=True)
        time.sleep(0.6)
        print(json.dumps({"choices": [{"delta": {"content": line.strip()}, "finish_reason": "stop"}], "done": True}), flush=True)"""
    start = asyncio.create_subprocess_exec
    monkeypatch.setattr(
        asyncio, "create_subprocess_exec", lambda python, *_, **options: start(python, "-c", script, **options)
    )

    async def two_requests():
        local, first = Local(), Flight(replace(job(""), body=b"first", deadline=0.01), math.inf)
        flying = asyncio.create_task(first.fly(local))
        while not first.exchange.raw:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        first.interrupt(CANCELLED)
        await flying
        second = await Flight(replace(job(""), body=b"second"), math.inf).fly(local)
        await local.close()
        return second.reply.drawn[0].content

    assert asyncio.run(two_requests()) == "second"
