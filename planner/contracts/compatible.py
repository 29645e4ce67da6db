"""Any other OpenAI-style server or gateway, of which as little as possible is assumed."""

from planner.contracts.base import Contract
from planner.plan import Strategy
from planner.route import RouteSpec


class Compatible(Contract):
    kind = "openai-compatible"
    label = "Other OpenAI-style server"
    summary = "OpenRouter, LiteLLM and the like. Repeated requests, unless a probe shows more."
    preset = {"metered": True, "default_cap": 1024}
    n_by_route = True
    logprobs = None
    efforts = ("minimal", "low", "medium", "high", "xhigh")

    def strategies(self, route: RouteSpec) -> list[Strategy]:
        seen = route.findings.n_honoured
        return ["single-request", "repeated"] if (route.supports_n if seen is None else seen) else ["repeated"]
