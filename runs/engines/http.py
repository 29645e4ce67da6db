"""One POST to an OpenAI-style server, and what can be known when it goes wrong."""

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from planner.addresses import is_link_local
from planner.contracts.failures import Failure
from planner.values import excerpt, loads
from runs.collector.collector import error_message, error_object
from runs.collector.text import storable
from runs.engines.base import Exchange, Job
from runs.engines.sse import Event, Splitter

CONNECT_SECONDS = 10.0
# Servers close idle connections (uvicorn after 5 s), and a request that meets a closing one cannot be proved unsent.
KEEP_ALIVE_SECONDS = 2.0
MOST_ERROR_BYTES = 2**20
# Past this, parsing leaves the event loop.
LARGE = 256 * 1024
KEPT_HEADERS = (
    "content-type",
    "retry-after",
    "server",
    "x-request-id",
    "request-id",
    "x-generation-id",
    "x-litellm-call-id",
)
# Parsing an address costs as much as building the rest of the request.
_parsed = lru_cache(maxsize=256)(httpx.URL)


class Http:
    """Requests go straight to httpx's transport, which has no redirects, cookies or retries to turn off."""

    def __init__(self) -> None:
        self._transports: dict[str, AiohttpTransport] = {}

    async def open(self, request: httpx.Request, ca_certificate: str) -> httpx.Response:
        if ca_certificate not in self._transports:
            context = (
                ssl.create_default_context(cadata=ca_certificate) if ca_certificate else httpx.create_ssl_context()
            )
            self._transports[ca_certificate] = AiohttpTransport(verify=context, client=partial(_session, context))
        request.headers["User-Agent"] = "Lineup"
        return await self._transports[ca_certificate].handle_async_request(request)

    async def send(self, exchange: Exchange) -> Failure | None:
        job = exchange.job
        headers = {"Content-Type": "application/json"} | job.headers | job.credentials.as_headers()
        connect = min(CONNECT_SECONDS, job.deadline / 2)
        timeouts = {"timeout": {"connect": connect}}
        reader = Reader(exchange)
        failure = None
        try:
            request = httpx.Request("POST", _parsed(job.url), headers=headers, content=job.body, extensions=timeouts)
            async with reader.clock:
                response = await self.open(request, job.ca_certificate)
                try:
                    failure = await reader.read(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            failure = reader.timed_out()
        except (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, OSError) as fault:
            failure = _lost(fault, exchange)
        return await reader.close(failure)

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


class Reader:
    """Reads one response under two clocks: time since real progress, and the deadline."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange, self.job, self.collector = exchange, exchange.job, exchange.collector
        self.now = asyncio.get_running_loop().time
        self.deadline = self.now() + self.job.deadline
        self.clock = asyncio.timeout_at(min(self.deadline, self.now() + self.job.patience[0]))
        self.splitter = Splitter()
        # What the body turned out to be, whatever was asked for and whatever its header says.
        self.streamed: bool | None = None
        self.events = 0

    async def read(self, response: httpx.Response) -> Failure | None:
        exchange = self.exchange
        exchange.status = response.status_code
        headers = dict(response.headers.items())
        exchange.headers = {name: headers[name] for name in KEPT_HEADERS if name in headers}
        limit = _most_bytes(self.job) if response.is_success else MOST_ERROR_BYTES
        # No encoding was asked for, and without one httpx's decoding layers would only pass each chunk along.
        chunks: Any = response.aiter_bytes() if "content-encoding" in headers else response.stream
        async for chunk in chunks:
            exchange.raw += chunk
            if self.streamed is None and response.is_success and (start := chunk.lstrip(b" \t\r\n\xef\xbb\xbf")):
                self.streamed = not start.startswith((b"{", b"["))
                chunk = bytes(exchange.raw)
            if self.streamed and not self.collector.done:
                self._take(list(self.splitter.feed(chunk)))
            if self.collector.overrun:
                return self.collector.overrun
            if len(exchange.raw) > limit:
                size = f"{limit / 2**20:,.0f} MB"
                return Failure("broken", "overrun", f"The reply passed {size} and was cut off. Check the route.")
        return None

    def _take(self, events: list[Event], last: bool = False) -> None:
        progress = False
        for data, is_error in events:
            self.events += 1
            if data == b"[DONE]":
                self.collector.done = True
                continue
            try:
                event = loads(data)
            except ValueError:
                event = data.decode(errors="replace")
                if data.startswith(b"{") and not is_error:
                    self.collector.damaged()
            if is_error:
                self.collector.fail(event)
            else:
                progress |= self.collector.feed(event)
        if progress:
            self.exchange.progressed()
        if (progress or self.collector.done) and not last and not self.clock.expired():
            # After [DONE] only the connection's end is awaited, so that it can be used again.
            wait = 1 if self.collector.done else self.job.patience[1]
            limit = min(self.deadline, self.now() + wait)
            # Moving a timer costs more than reading a token, so it is moved only by a hundredth of the wait or more.
            least = 0 if limit == self.deadline else min(wait / 100, 1)
            if abs(limit - (self.clock.when() or 0)) > least:
                self.clock.reschedule(limit)

    def timed_out(self) -> Failure:
        if (self.clock.when() or 0) >= self.deadline:
            cause, what = (
                "deadline",
                f"The deadline of {self.job.deadline:g} s passed. Allow more time, or lower the cap.",
            )
        else:
            silence = self.job.patience[bool(self.exchange.first_token)]
            cause, what = "stalled", f"The server made no progress for {silence:g} s. Check its load."
        return Failure("unknown" if self.exchange.status is None else "broken", cause, what)

    async def close(self, failure: Failure | None) -> Failure | None:
        exchange, status = self.exchange, self.exchange.status
        if status is None:
            return failure
        if not 200 <= status < 300:
            return self._refusal(status, whole=failure is None)
        if self.streamed:
            if not self.collector.done:
                self._take(list(self.splitter.close()), last=True)
            if self.events:
                return None if self.collector.done and not self.collector.overrun else failure
        elif await asyncio.to_thread(self._take_whole) if len(exchange.raw) > LARGE else self._take_whole():
            return None
        if failure or not exchange.raw.strip():
            return failure
        kind = exchange.headers.get("content-type", "no content type")
        sentence = f"The reply ({status}, {kind}) is not a chat completion. Check the address, which often ends in /v1."
        return Failure("broken", "unreadable", sentence + self._said(exchange.raw[:4096].decode(errors="replace")))

    def _take_whole(self) -> bool:
        try:
            body = loads(bytes(self.exchange.raw))
        except ValueError:
            return False
        if not isinstance(body, dict) or not body.keys() & {"choices", "error", "object", "usage"}:
            return False
        self.collector.feed(body, whole=True)
        return True

    def _refusal(self, status: int, whole: bool) -> Failure:
        raw = bytes(self.exchange.raw)
        try:
            body = loads(raw)
        except ValueError:
            body = raw[:4096].decode(errors="replace")
        failure = self.job.contract.failure(status, error_object(body))
        # A 400's meaning can lie in its body, so half of one proves nothing.
        if not whole and status == 400:
            failure = replace(failure, outcome="unknown")
        self.exchange.retry_after = _retry_after(self.exchange.headers.get("retry-after", ""))
        hint = " Token probabilities may be the cause." if status == 500 and self.job.logprobs else ""
        kind = f", {self.exchange.headers.get('content-type', 'no content type')}" if isinstance(body, str) else ""
        return replace(
            failure, sentence=f"{failure.sentence}{hint} (HTTP {status}{kind}){self._said(error_message(body))}"
        )

    def _said(self, text: str) -> str:
        said = excerpt(self.collector.masker.error(storable(text)), 400)
        return f" It said: “{said}”" if said else ""


def _lost(fault: Exception, exchange: Exchange) -> Failure:
    # The transport also raises ConnectError when the server hangs up after receiving the request.
    # Only a failure of the connector itself proves that nothing left.
    cause = fault.__cause__ or fault
    if isinstance(cause, aiohttp.ClientSSLError) and isinstance(cause, aiohttp.ClientConnectorError):
        return Failure("unsent", "tls", "No secure connection could be made. Check https and the route's private CA.")
    if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Failure(
            "unsent", "connect", "The server could not be reached. Check its address and that it runs.", retry=True
        )
    if isinstance(cause, httpx.InvalidURL | aiohttp.InvalidURL):
        return Failure("unsent", "address", "The route's address is not a valid URL. An admin can correct it.")
    if exchange.status is None:
        return Failure("unknown", "dropped", "The connection closed after the request was sent. Check the server.")
    return Failure("broken", "dropped", "The connection broke during the reply. Check the server and the network.")


def _most_bytes(job: Job) -> int:
    return 32 * 2**20 + job.expected.n * job.expected.cap * (1024 + 256 * job.logprobs)


def _retry_after(value: str) -> float | None:
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, TypeError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None


def _session(context: ssl.SSLContext) -> aiohttp.ClientSession:
    # Room is counted per route in the database, so the pool has no limit of its own.
    connector = aiohttp.TCPConnector(
        limit=0, ssl=context, keepalive_timeout=KEEP_ALIVE_SECONDS, socket_factory=open_socket
    )
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def open_socket(target: Any) -> socket.socket:
    """A name can resolve to an address that the route's form would have refused."""
    family, kind, protocol, _, address = target
    if is_link_local(address[0]):
        raise OSError("link-local addresses are not allowed")
    return socket.socket(family, kind, protocol)
