"""A plan from a plan file, or from an OpenAI-style request that somebody pasted."""

import json
import shlex
from contextlib import suppress
from typing import Any

from planner.guard import Snapshot, shape
from planner.plan import KNOBS
from planner.problems import Refused, refuse
from planner.values import Json, excerpt, too_deep

SAME = ("stop", "tools", "tool_choice", "response_format", "logprobs", "top_logprobs", "stream", "reasoning_effort")
# What the page supplies anew for every request.
PER_REQUEST = ("stream_options", "request_id", "continue_final_message", "add_generation_prompt")
FOLLOWED = ("max_tokens", "total_budget")


def imported(text: str, snapshot: Snapshot) -> Json:
    body = _json_in(text.lstrip("\ufeff"))
    raw = body if "route" in body or "count" in body else _from_request(body, snapshot)
    raw = {"route": next(iter(snapshot.routes), ""), "count": 1} | raw
    # Whatever the form cannot hold would be lost on the way, so it is refused instead.
    plan, problems = shape.parse(dict.fromkeys(FOLLOWED, 1) | raw)
    if problems or not plan:
        raise Refused(problems)
    if unheld := (plan.response_format or {}).keys() - {"type", "json_schema", "schema"}:
        message = f"The page cannot hold “{excerpt(min(unheld))}”. Take it out, or use the API."
        raise refuse("unknown-field", message, "response_format")
    return {name: value for name, value in plan.plain().items() if name in raw}


def _json_in(text: str) -> Json:
    if text.lstrip().startswith("curl"):
        with suppress(ValueError, StopIteration):
            text = next(word for word in shlex.split(text.replace("\\\n", " ")) if word.lstrip().startswith("{"))
    try:
        body = json.loads(text)
    except json.JSONDecodeError as fault:
        raise refuse("plan-invalid", f"This is not JSON: {fault.msg.lower()} (line {fault.lineno}).") from None
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict) or too_deep(body):
        raise refuse("plan-invalid", "A plan or a request is a JSON object.")
    return body


def _from_request(body: Json, snapshot: Snapshot) -> Json:
    rest = {name: value for name, value in body.items() if value is not None}
    model, messages = rest.pop("model", None), rest.pop("messages", None)
    raw: Json = {"messages": list(map(_message, messages)) if isinstance(messages, list) else messages}
    raw["route"] = next((name for name, route in snapshot.routes.items() if route.model == model), model or "")
    raw["count"] = rest.pop("n", 1)
    if caps := [rest.pop(name) for name in ("max_completion_tokens", "max_tokens") if name in rest]:
        raw["max_tokens"] = caps[0]
    raw["sampling"] = {name: rest.pop(name) for name in (*KNOBS, "seed") if name in rest}
    if "repeat_penalty" in rest:
        raw["sampling"]["repetition_penalty"] = rest.pop("repeat_penalty")
    if rest.pop("do_sample", True) is False:
        raw["sampling"]["temperature"] = 0
    raw |= {name: rest.pop(name) for name in SAME if name in rest}
    if isinstance(raw.get("stop"), str):
        raw["stop"] = [raw["stop"]]
    if isinstance(rest.get("thinking"), dict):
        raw["thinking"] = rest.pop("thinking").get("type") != "disabled"
    if raw.get("reasoning_effort") == "none":
        raw["thinking"], raw["reasoning_effort"] = False, None
    if isinstance(template := rest.get("chat_template_kwargs"), dict) and "enable_thinking" in template:
        raw["thinking"] = template.pop("enable_thinking")
    if (
        rest.get("continue_final_message")
        and isinstance(messages, list)
        and messages
        and isinstance(messages[-1], dict)
    ):
        raw["prefill"] = raw["messages"].pop().get("content")
    extra = {name: value for name, value in rest.items() if name not in PER_REQUEST and value != {}}
    return raw | ({"extra_body": extra} if extra else {})


def _message(message: Any) -> Any:
    """Content given as parts becomes text, if all of it is text."""
    parts = message.get("content") if isinstance(message, dict) else None
    if isinstance(parts, list) and all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
        return message | {"content": "\n".join(part["text"] for part in parts)}
    return message
