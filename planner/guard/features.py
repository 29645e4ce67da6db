"""Rules on what a request asks of its route."""

import re
from collections.abc import Iterator

from planner.contracts import CONTRACTS
from planner.plan import KNOBS, Plan
from planner.problems import DRAW_ONE, NO_LOGPROBS, Fix, Problem, error, fix, warning
from planner.route import RouteSpec
from planner.selection.schemas import external_reference, sent_schema_problems
from planner.values import Json, dumps, excerpt, listing, plural

THINKING_FLOOR = 8192
THINKING_CAP = 32_768
BYTES_PER_LOGPROB = 90
LARGE_REPLY = 20 * 2**20
# Even white space and long words average fewer characters than this to a token.
MOST_CHARACTERS_PER_TOKEN = 10
# English averages four bytes of UTF-8 to a token, and Chinese about three.
FEW_BYTES_PER_TOKEN = 3

# Whatever the plan decides, under every name that an engine knows it by.
GUARDED = {
    *KNOBS,
    "model", "models", "messages", "prompt", "stream", "stream_options", "request_id", "rid", "api_key", "api_base",
    "n", "n_cmpl", "best_of", "num_return_sequences", "num_beams", "use_beam_search", "beam_width", "candidate_count",
    "max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens", "n_predict", "num_predict",
    "seed", "sampling_seed", "do_sample", "repeat_penalty", "stop", "logprobs", "top_logprobs", "n_probs",
    "thinking", "think", "reasoning", "reasoning_effort", "enable_thinking",
    "tools", "tool_choice", "functions", "function_call", "response_format",
    "continue_final_message", "add_generation_prompt", "echo",
    # These carry any of the above, or make a gateway resend.
    "generation_config", "sampling_params", "options", "extra_body", "num_retries", "max_retries", "fallbacks",
    "base_url", "context_window_fallbacks",
}  # fmt: skip


def unsupported(path: str, message: str) -> Problem:
    return error("feature-not-supported", path, message, fix("Remove it", path))


def message_problems(plan: Plan) -> Iterator[Problem]:
    for position, message in enumerate(plan.messages):
        if (
            not (message.content and not message.content.isspace())
            and not message.tool_calls
            and message.role != "tool"
        ):
            text = "Write a prompt." if len(plan.messages) == 1 else "This message is empty. Fill it in or remove it."
            yield error("field-required", f"messages.{position}.content", text)
    if all(message.role in ("system", "developer") for message in plan.messages):
        yield error("field-required", "messages", "Add a user message for the model to answer.")


def cap_problems(plan: Plan, route: RouteSpec, to_come: int = 0) -> Iterator[Problem]:
    """`to_come`: tokens that may yet join the prompt, as the candidates join a judge's."""
    contract = CONTRACTS[route.kind]
    limits = [limit for limit in (route.max_cap, contract.max_cap) if limit]
    if limits and plan.max_tokens > (most := min(limits)):
        message = f"{route.name} allows a cap of {most:,} tokens at most."
        yield error("value-out-of-range", "max_tokens", message, fix(f"Cap at {most:,}", "max_tokens", most))
    if context := route.context:
        text = "".join([*(message.content or "" for message in plan.messages), plan.prefill or ""])
        calls = [message.tool_calls for message in plan.messages if message.tool_calls]
        size = len(text.encode()) + sum(len(dumps(part)) for part in [*calls, *(plan.tools or [])])
        # Not every template renders tools, so they count towards the warning alone.
        least, likely = len(text) // MOST_CHARACTERS_PER_TOKEN + 1, size // FEW_BYTES_PER_TOKEN + 64 + to_come
        fits = [fix(f"Cap at {context - likely:,}", "max_tokens", context - likely)] if context > likely else []
        if least + plan.max_tokens > context:
            message = f"The prompt and a cap of {plan.max_tokens:,} cannot fit the context of {context:,} tokens."
            yield error("context-exceeded", "max_tokens" if fits else "messages", message, *fits)
        elif likely + plan.max_tokens > context:
            message = f"The prompt (perhaps {likely:,} tokens) and the cap may not fit the context of {context:,}."
            yield warning("context-tight", "max_tokens", message, *fits)
    roomy = min([THINKING_CAP, *limits, *([context // 2] if context else [])])
    thinks = contract.thinks_unasked if plan.thinking is None else plan.thinking
    if thinks and plan.max_tokens < THINKING_FLOOR:
        yield warning(
            "thinking-may-exhaust-cap",
            "max_tokens",
            f"Thinking counts against the cap, and can use all {plan.max_tokens:,} tokens before the answer starts.",
            *([fix(f"Cap at {roomy:,}", "max_tokens", roomy)] if roomy > plan.max_tokens else []),
            Fix("Turn thinking off", {"thinking": False, "reasoning_effort": None}),
        )


def probe_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    found = route.findings
    if found.cap_honoured is False:
        message = f"A probe saw {route.name} ignore the cap, so no reservation can bound what it generates."
        yield (error if route.metered else warning)("cap-not-honoured", "route", message)
    if found.sampling_works is False and plan.count > 1 and plan.strategy != "beam":
        message = f"A probe saw {route.name} give the same text every time, whatever the temperature."
        yield warning("sampling-not-in-effect", "route", message, DRAW_ONE)
    if found.usage_returned is False and route.metered:
        message = f"A probe saw {route.name} return no usage, so each request will need reconciling."
        yield warning("usage-not-returned", "route", message)


def control_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    contract = CONTRACTS[route.kind]
    if len(stop := plan.stop or []) > contract.max_stops:
        message = f"{contract.label} takes {plural(contract.max_stops, 'stop string')} at most."
        kept = stop[: contract.max_stops]
        yield error("value-out-of-range", "stop", message, fix(f"Keep the first {len(kept)}", "stop", kept))
    if plan.reasoning_effort is not None:
        if not contract.efforts:
            yield unsupported("reasoning_effort", f"{contract.label} has no thinking effort.")
        elif plan.reasoning_effort not in contract.efforts:
            message = f"{contract.label} takes an effort of {listing(list(contract.efforts), 'or')}."
            choices = [fix(f"Use {effort}", "reasoning_effort", effort) for effort in contract.efforts]
            yield error("value-out-of-range", "reasoning_effort", message, *choices)
        elif plan.thinking is False:
            fixes = fix("Remove the effort", "reasoning_effort"), fix("Turn thinking on", "thinking", True)
            yield error("effort-without-thinking", "reasoning_effort", "An effort is set, but thinking is off.", *fixes)
    if plan.prefill and not contract.takes_prefill:
        yield unsupported("prefill", f"{contract.label} cannot continue an answer that has been started.")
    if plan.prefill and plan.response_format and plan.response_format.get("type") != "text":
        yield unsupported("response_format", "A response format starts the answer afresh, so it cannot continue one.")


def logprob_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    alternatives = plan.top_logprobs
    if CONTRACTS[route.kind].has_logprobs(route) is False and (plan.logprobs or alternatives is not None):
        path = "logprobs" if alternatives is None else "top_logprobs"
        yield error("feature-not-supported", path, f"{route.name} returns no token probabilities.", NO_LOGPROBS)
        return
    if alternatives is not None and not 0 <= alternatives <= 20:
        nearest = min(max(alternatives, 0), 20)
        use = fix(f"Use {nearest}", "top_logprobs", nearest)
        yield error("top-logprobs-out-of-range", "top_logprobs", "Token alternatives run from 0 to 20.", use)
    elif plan.logprobs:
        size = plan.count * plan.max_tokens * (1 + (alternatives or 0)) * BYTES_PER_LOGPROB
        if size > LARGE_REPLY:
            message = f"With token probabilities the replies may reach {size / 2**20:,.0f} MB."
            yield warning("logprobs-large-reply", "top_logprobs", message, NO_LOGPROBS)
    if alternatives is not None and not plan.logprobs:
        fixes = fix("Turn them on", "logprobs", True), fix("Remove the alternatives", "top_logprobs")
        yield error(
            "top-logprobs-without-logprobs", "top_logprobs", "Alternatives need token probabilities on.", *fixes
        )


def tool_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    contract = CONTRACTS[route.kind]
    if plan.tools and not contract.takes_tools:
        remove = Fix("Remove them", {"tools": None, "tool_choice": None})
        yield error("feature-not-supported", "tools", f"{contract.label} does not parse tool calls.", remove)
        return
    names: list[str] = []
    for position, tool in enumerate(plan.tools or []):
        name = _function_name(tool)
        if not name or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or name in names:
            message = (
                f'Tool {position + 1} must be {{"type": "function", "function": {{"name": …}}}}, '
                "with a name of its own made of letters, digits, _ and -."
            )
            yield error("tool-invalid", f"tools.{position}", message)
            continue
        names.append(name)
        yield from sent_schema_problems(tool["function"].get("parameters", {}), f"tools.{position}.function.parameters")
    if (choice := plan.tool_choice) is None:
        return
    if not plan.tools:
        yield unsupported("tool_choice", "There is a tool choice, but no tools.")
    elif choice == "named" or ("named" if isinstance(choice, dict) else choice) not in contract.tool_choices:
        offered = ["a named tool" if name == "named" else name for name in contract.tool_choices]
        yield unsupported("tool_choice", f"{contract.label} takes a tool choice of {listing(offered, 'or')}.")
    elif isinstance(choice, dict) and _function_name(choice) not in names:
        yield error(
            "tool-invalid", "tool_choice", "The choice names none of the tools.", fix("Remove it", "tool_choice")
        )


def format_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    if plan.response_format is None:
        return
    contract = CONTRACTS[route.kind]
    kind, inner = plan.response_format.get("type"), plan.response_format.get("json_schema")
    if kind not in contract.response_formats:
        message = f"{contract.label} takes a response format of {listing(list(contract.response_formats), 'or')}."
        fixes = fix("Ask for any JSON", "response_format", {"type": "json_object"}), fix("Remove it", "response_format")
        yield error("feature-not-supported", "response_format", message, *fixes)
    elif kind != "json_schema":
        # llama.cpp reads a schema here too.
        yield from sent_schema_problems(plan.response_format.get("schema", {}), "response_format")
    elif isinstance(inner, dict) and isinstance(inner.get("name"), str) and isinstance(inner.get("schema"), dict):
        yield from sent_schema_problems(inner["schema"], "response_format")
    else:
        yield error("value-invalid", "response_format", "json_schema needs a “name” and a “schema” object.")


def extra_body_problems(plan: Plan) -> Iterator[Problem]:
    extra = plan.extra_body or {}
    if reference := external_reference(extra, "extra_body"):
        yield reference
    kept = {name: value for name, value in extra.items() if name.lower() not in GUARDED}
    guarded = [name for name in extra if name not in kept]
    template = extra.get("chat_template_kwargs", {})
    if not isinstance(template, dict) or GUARDED & template.keys():
        guarded.append("that part of chat_template_kwargs")
        del kept["chat_template_kwargs"]
    if guarded:
        message = f"The plan decides {excerpt(listing(guarded), 200)}, so the extra body cannot."
        yield error("extra-body-guarded-field", "extra_body", message, fix("Take it out", "extra_body", kept or None))


def _function_name(tool: Json) -> str | None:
    function = tool.get("function")
    name = function.get("name") if tool.get("type") == "function" and isinstance(function, dict) else None
    return name if isinstance(name, str) else None
