"""The OpenAI-style contract that every kind starts from: what it accepts, sends and means. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from planner.contracts.failures import Failure, by_status
from planner.plan import Plan, Strategy
from planner.problems import Problem
from planner.route import RouteSpec
from planner.values import Json


@dataclass(frozen=True)
class Range:
    low: float
    high: float | None = None
    # The value that turns the knob off. It is sent when the plan is silent, lest the engine inherit another.
    neutral: float | None = None
    above_low: bool = False

    def __contains__(self, value: float) -> bool:
        too_low = value <= self.low if self.above_low else value < self.low
        return not too_low and (self.high is None or value <= self.high)

    def nearest(self, value: float) -> float:
        if self.high is not None and value > self.high:
            return self.high
        return self.low + 0.01 if self.above_low else self.low

    def __str__(self) -> str:
        start = f"above {self.low:g}" if self.above_low else f"from {self.low:g}"
        return start if self.high is None else f"{start} up to {self.high:g}"


@dataclass(frozen=True)
class Draw:
    """What tells one request of a plan from its siblings."""

    attempt_id: str
    n: int
    seed: int | None


@dataclass(frozen=True)
class Request:
    url: str
    headers: dict[str, str]
    body: Json


OPENAI_RANGES = {
    "temperature": Range(0, 2, 1.0),
    "top_p": Range(0, 1, 1.0, above_low=True),
    "presence_penalty": Range(-2, 2),
    "frequency_penalty": Range(-2, 2),
}
# Self-hosted engines fill every omitted knob from the checkpoint or from their own flags.
ENGINE_RANGES = OPENAI_RANGES | {
    "top_k": Range(0, None, 0),
    "min_p": Range(0, 1, 0.0),
    "presence_penalty": Range(-2, 2, 0.0),
    "frequency_penalty": Range(-2, 2, 0.0),
    "repetition_penalty": Range(0, None, 1.0, above_low=True),
}


class Contract:
    kind: ClassVar[str]
    label: ClassVar[str]
    summary: ClassVar[str]
    # Which engine, and so which Celery queue, serves it.
    engine: ClassVar[str] = "http"
    # What a new route of this kind starts with, by route field.
    preset: ClassVar[Json] = {}

    default_strategy: ClassVar[Strategy] = "repeated"
    takes_n: ClassVar[bool] = False
    # Whether `n` works is not known for the kind, so each route says.
    n_by_route: ClassVar[bool] = False
    takes_beams: ClassVar[bool] = False
    takes_seed: ClassVar[bool] = True
    takes_prefill: ClassVar[bool] = False
    takes_tools: ClassVar[bool] = True
    tool_choices: ClassVar[tuple[str, ...]] = ("auto", "none", "required", "named")
    response_formats: ClassVar[tuple[str, ...]] = ("text", "json_object", "json_schema")
    efforts: ClassVar[tuple[str, ...]] = ("low", "medium", "high")
    thinks_unasked: ClassVar[bool] = False
    ranges: ClassVar[dict[str, Range]] = OPENAI_RANGES
    max_stops: ClassVar[int] = 4
    max_cap: ClassVar[int | None] = None
    cap_field: ClassVar[str] = "max_tokens"
    # None: it depends on the server, so they may be asked for but are not by default.
    logprobs: ClassVar[bool | None] = True
    logprob_meaning: ClassVar[str] = "as the server reports them; it does not say whether temperature was applied"
    # With `n`, each usage report covers one choice instead of the whole request.
    usage_per_choice: ClassVar[bool] = False
    unique_ids: ClassVar[bool] = True
    # Where the server tells its version, relative to the address without `/v1`.
    version_path: ClassVar[str | None] = None

    def strategies(self, route: RouteSpec) -> list[Strategy]:
        offered: dict[Strategy, bool] = {
            "single-request": self.takes_n and route.findings.n_honoured is not False,
            "repeated": True,
            "beam": self.takes_beams,
        }
        return [strategy for strategy, works in offered.items() if works]

    def has_logprobs(self, route: RouteSpec) -> bool | None:
        if self.logprobs is False:
            return False
        opinions = (route.offers_logprobs, route.findings.logprobs_returned, self.logprobs)
        return next((opinion for opinion in opinions if opinion is not None), None)

    def problems(self, plan: Plan, route: RouteSpec) -> Iterator[Problem]:
        """Objections that the tables above cannot express."""
        return iter(())

    def request(self, plan: Plan, route: RouteSpec, draw: Draw) -> Request:
        """The one place where a request is built, for the preview and for the wire."""
        body: Json = {"model": route.model, "messages": plan.conversation}
        if draw.n > 1:
            body["n"] = draw.n
        body[self.cap_field] = plan.max_tokens
        body |= self.sampling(plan)
        body |= present(
            seed=draw.seed,
            stop=plan.stop or None,
            tools=plan.tools or None,
            tool_choice=plan.tool_choice,
            response_format=plan.response_format,
        )
        if plan.prefill:
            body["messages"] = [*body["messages"], {"role": "assistant", "content": plan.prefill}]
            body |= {"continue_final_message": True, "add_generation_prompt": False}
        if plan.logprobs:
            # Explicit, because llama.cpp would otherwise return twenty.
            body |= {"logprobs": True, "top_logprobs": plan.top_logprobs or 0}
        body |= self.thinking(plan) | {"stream": plan.stream} | self.envelope(plan, draw)
        return Request(f"{route.base_url}/chat/completions", self.headers(draw), merged(body, plan.extra_body or {}))

    def sampling(self, plan: Plan) -> Json:
        neutral = {name: limits.neutral for name, limits in self.ranges.items()}
        return present(**neutral | plan.sampling.knobs())

    def thinking(self, plan: Plan) -> Json:
        if plan.thinking is None:
            return present(reasoning_effort=plan.reasoning_effort)
        return {"reasoning_effort": (plan.reasoning_effort or "medium") if plan.thinking else "none"}

    def envelope(self, plan: Plan, draw: Draw) -> Json:
        return {"stream_options": {"include_usage": True}} if plan.stream else {}

    def headers(self, draw: Draw) -> dict[str, str]:
        return {"X-Request-Id": draw.attempt_id}

    def failure(self, status: int, error: Json) -> Failure:
        """What a reply other than 2xx means. `error` is the provider's error object, or empty."""
        return by_status(status, error)


class SelfHosted(Contract):
    """Servers that render the model's own chat template."""

    takes_n = True
    ranges = ENGINE_RANGES
    logprob_meaning = "raw, before temperature, unless the server's operator changed that"

    def thinking(self, plan: Plan) -> Json:
        switch = None if plan.thinking is None else {"enable_thinking": plan.thinking}
        return present(chat_template_kwargs=switch, reasoning_effort=plan.reasoning_effort)


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def merged(body: Json, extra: Json) -> Json:
    """Add `extra_body`. Template arguments are merged, since the thinking switch lives among them."""
    ours, theirs = body.get("chat_template_kwargs"), extra.get("chat_template_kwargs")
    both = {"chat_template_kwargs": theirs | ours} if ours and isinstance(theirs, dict) else {}
    return body | extra | both
