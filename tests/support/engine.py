"""A scripted OpenAI-style server on a real socket, which keeps its own ledger of what it received."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field


def chunk(content=None, index=0, finish=None, logprobs=None, **delta):
    choice = {
        "index": index,
        "delta": ({} if content is None else {"content": content}) | delta,
        "finish_reason": finish,
    }
    return {"choices": [choice | ({"logprobs": {"content": logprobs}} if logprobs else {})]}


def usage(output, prompt=7):
    return {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": output}}


def sse(*events):
    return b"".join(b"data: %s\n\n" % (one if isinstance(one, bytes) else json.dumps(one).encode()) for one in events)


def token(text, logprob=-0.1, *others):
    return {"token": text, "logprob": logprob, "top_logprobs": [{"token": t, "logprob": p} for t, p in others]}


class Drop(Exception):
    """Close the connection here and now."""


@dataclass
class Call:
    """One request, and the means to answer it."""

    path: str
    headers: dict
    body: dict
    number: int
    writer: asyncio.StreamWriter = field(repr=False)
    reader: asyncio.StreamReader = field(repr=False)
    at: float = field(default_factory=time.monotonic)
    # Output tokens that a provider would bill for it.
    billed: int = 0
    hung_up: bool = False

    @property
    def id(self):
        return (
            self.body.get("request_id") or self.headers.get("x-request-id") or self.headers.get("x-client-request-id")
        )

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]

    async def respond(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        await self.start(status, **{"content-length": len(body)} | headers)
        await self._write(body)

    async def start(self, status=200, **headers):
        headers = headers if "content-length" in headers else {"transfer-encoding": "chunked"} | headers
        lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        await self._write(f"HTTP/1.1 {status} Scripted\r\n{lines}\r\n".encode())

    async def send(self, data):
        await self._write(b"%x\r\n%s\r\n" % (len(data), data))

    async def stream(self, *events):
        await self.start()
        await self.send(sse(*events))
        await self.send(b"")

    async def hang(self):
        """Until the client hangs up."""
        await self.reader.read()
        raise ConnectionResetError

    async def answer(self, *texts, finish="stop", pause=0, logprobs=None):
        """A well-formed reply, streamed or not as asked, with a token a word."""
        texts = texts or [f"answer {self.id} {index}" for index in range(self.body.get("n", 1))]
        words = [[word if at == 0 else f" {word}" for at, word in enumerate(text.split(" "))] for text in texts]
        self.billed = sum(map(len, words))
        identity = {"id": f"reply-{self.number}"}
        if not self.body.get("stream"):
            choices = [{"index": i, "message": {"content": t}, "finish_reason": finish} for i, t in enumerate(texts)]
            return await self.respond(200, usage(self.billed) | identity | {"choices": choices})
        await self.start()
        for at in range(max(map(len, words))):
            for index, row in enumerate(words):
                if at < len(row):
                    scored = logprobs and [logprobs(row[at])]
                    await self.send(sse(chunk(row[at], index, logprobs=scored) | identity))
            if pause:
                await asyncio.sleep(pause)
        await self.send(sse(*(chunk(index=i, finish=finish) for i in range(len(texts))), usage(self.billed), b"[DONE]"))
        await self.send(b"")

    async def _write(self, data):
        self.writer.write(data)
        await self.writer.drain()


class Engine:
    def __init__(self, ssl=None):
        self.calls = []
        self.script = Call.answer
        # Answers to GET, by path.
        self.pages = {}
        self.active = self.peak = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=ssl, backlog=2048)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.url = f"{'https' if ssl else 'http'}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"

    def close(self):
        async def shut():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(shut(), self._loop).result(5)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError, Drop, asyncio.CancelledError):
            while True:
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
                body = json.loads(await reader.readexactly(int(headers.get("content-length", 0))) or b"{}")
                call = Call(first.split()[1], headers, body, len(self.calls), writer, reader)
                if first.startswith("GET"):
                    await call.respond(200 if call.path in self.pages else 404, self.pages.get(call.path, {}))
                else:
                    await self._run(call)
        writer.close()

    async def _run(self, call):
        self.calls.append(call)
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            await self.script(call)
        except ConnectionError:
            call.hung_up = True
            raise
        finally:
            self.active -= 1
