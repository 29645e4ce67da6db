"""A scripted engine in a process of its own, cheap enough not to be what is measured.

The model's name picks the reply: `instant`, `paced` (0.2 s, then 40 ms a token), `clock` (each token is the time
at which it was sent), or `large` (the whole cap, with every alternative asked for).
"""

import asyncio
import itertools
import json
import random
import sys
import time
from array import array

import uvloop

DICE = random.Random(1)
WORDS = ["".join(DICE.choices("etaoinshrdlucmfwyp", k=DICE.randint(2, 9))) for _ in range(30_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
TOKENS = 64


def words(count):
    return DICE.choices(WORDS, cum_weights=WEIGHTS, k=count)


def event(delta=None, finish=None, index=0, **more):
    choice = {"index": index, "delta": delta or {}, "logprobs": None, "finish_reason": finish} | more
    return framed(
        {
            "id": "chatcmpl-scripted",
            "object": "chat.completion.chunk",
            "created": 1798896324,
            "model": "scripted",
            "choices": [choice],
        }
    )


def framed(value):
    data = b"data: %s\n\n" % (value if isinstance(value, bytes) else json.dumps(value, separators=(",", ":")).encode())
    return b"%x\r\n%s\r\n" % (len(data), data)


def ending(tokens):
    return framed({"choices": [], "usage": counted(tokens)}) + framed(b"[DONE]") + b"0\r\n\r\n"


def counted(tokens):
    return {"prompt_tokens": 12, "completion_tokens": tokens, "total_tokens": tokens + 12}


def answer():
    pieces = [
        '{"priority": "',
        DICE.choice(["high", "low"]),
        '", "summary": "',
        *(f" {word}" for word in words(TOKENS - 4)),
        '"}',
    ]
    choice = {"index": 0, "message": {"role": "assistant", "content": "".join(pieces)}, "finish_reason": "stop"}
    events = [*(event({"content": piece}) for piece in pieces), event(finish="stop") + ending(TOKENS)]
    return json.dumps({"object": "chat.completion", "choices": [choice], "usage": counted(TOKENS)}).encode(), events


def large(cap, alternatives):
    def scored(text, logprob):
        return {"token": text, "logprob": logprob, "bytes": list(text.encode())}

    for position, word in enumerate(words(cap)):
        others = [word, *words(max(alternatives - 1, 0))][:alternatives]
        # As engines give them: float32 values, written out as doubles.
        values = array("f", sorted((-DICE.expovariate(0.2) for _ in others), reverse=True)).tolist()
        listed = [scored(f" {other}", value) for other, value in zip(others, values, strict=True)]
        text = f" {word}" + ".\n\n" * (position % 90 == 89)
        yield event(
            {"content": text},
            logprobs={"content": [scored(text, values[0]) | {"top_logprobs": listed}]} if listed else None,
        )
    yield event(finish="stop") + ending(cap)


ANSWERS = [answer() for _ in range(997)]
STREAM = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
ledger = {"arrivals": [], "last": 0}


def whole(body):
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


async def reply(request, writer):
    body, events = DICE.choice(ANSWERS)
    model, started = request["model"], time.time()
    if model == "instant":
        return writer.write(STREAM + b"".join(events) if request.get("stream") else whole(body))
    if not request.get("stream"):
        await asyncio.sleep(0.2 + 0.04 * TOKENS)
        return writer.write(whole(body))
    writer.write(STREAM)
    if model == "large":
        for data in large(request["max_completion_tokens"], request.get("top_logprobs", 0)):
            writer.write(data)
            await writer.drain()
        return
    for position, data in enumerate(events):
        await asyncio.sleep(started + 0.2 + 0.04 * position - time.time())
        writer.write(event({"content": f"{time.time():.4f} "}) if model == "clock" and position < TOKENS else data)


async def serve(reader, writer):
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            if head.startswith(b"GET"):
                # Reading the ledger empties it.
                writer.write(whole(json.dumps(ledger).encode()))
                ledger["arrivals"] = []
                continue
            length = int(head.lower().partition(b"content-length:")[2].split()[0])
            request = json.loads(await reader.readexactly(length))
            ledger["arrivals"].append(time.time())
            await reply(request, writer)
            ledger["last"] = time.time()
    except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
        writer.close()


async def main(port):
    await (await asyncio.start_server(serve, "127.0.0.1", port, backlog=4096)).serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
