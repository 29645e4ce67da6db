"""What a server says of itself. These requests generate nothing."""

import asyncio
from typing import Any

import aiohttp
import httpx
from asgiref.sync import async_to_sync

from planner.contracts import CONTRACTS
from planner.contracts.base import Contract
from planner.values import Json, loads
from planner.vault import Credentials
from runs.collector.slot import objects
from runs.collector.text import Masker, storable
from runs.engines.http import Http

SECONDS = 10
MOST_BYTES = 16 * 2**20


@async_to_sync
async def discover(contract: Contract, base_url: str, credentials: Credentials, ca_certificate: str) -> Json:
    """`status` of the model list (None if unreachable), `models` with their context lengths, and `version`."""
    http, masker = Http(), Masker(credentials.secrets)

    async def get(url: str) -> tuple[int | None, Json]:
        try:
            async with asyncio.timeout(SECONDS):
                response = await http.open(httpx.Request("GET", url, headers=credentials.as_headers()), ca_certificate)
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MOST_BYTES:
                        break
                await response.aclose()
        except (TimeoutError, OSError, httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError):
            return None, {}
        try:
            parsed = loads(bytes(body))
        except ValueError:
            parsed = None
        return response.status_code, parsed if response.is_success and isinstance(parsed, dict) else {}

    def label(value: Any) -> str:
        return masker.output(storable(str(value)))[:300]

    try:
        status, listed = await get(f"{base_url}/models")
        models = {label(model["id"]): _context(model) for model in objects(listed.get("data")) if model.get("id")}
        version = None
        # A generic route may be any of the engines, so each one's way is tried.
        for guess in (CONTRACTS.values() if contract.n_by_route else [contract]) if status else ():
            if guess.version_path and not version:
                _, said = await get(base_url.removesuffix("/v1") + guess.version_path)
                number = said.get("version") or said.get("build_info")
                version = label(number if guess is contract else f"{number} (like {guess.label})") if number else None
        return {"status": status, "models": models, "version": version}
    finally:
        await http.close()


def _context(model: Json) -> int | None:
    meta = model["meta"] if isinstance(model.get("meta"), dict) else {}
    stated = model.get("max_model_len") or model.get("context_length") or meta.get("n_ctx")
    return stated if type(stated) is int and 0 < stated < 2**31 else None
