"""SGLang: it takes `n`, but its own guide prefers repeated requests."""

from collections.abc import Iterator

from planner.contracts.base import ENGINE_RANGES, Range, SelfHosted
from planner.plan import Plan
from planner.problems import REPEAT, Problem, error, fix, warning
from planner.route import RouteSpec


class SGLang(SelfHosted):
    kind = "sglang"
    label = "SGLang"
    summary = "Your own server. Repeated requests by default."
    preset = {"base_url": "http://127.0.0.1:30000/v1", "max_concurrency": 32}
    takes_prefill = True
    cap_field = "max_completion_tokens"
    max_stops = 16
    ranges = ENGINE_RANGES | {
        "temperature": Range(0, None, 1.0),
        "top_k": Range(-1, None, -1),
        "repetition_penalty": Range(0, 2, 1.0, above_low=True),
    }
    logprob_meaning = "after temperature, before top-k and top-p, unless the server's operator changed that"
    version_path = "/server_info"

    def problems(self, plan: Plan, route: RouteSpec) -> Iterator[Problem]:
        if plan.strategy == "single-request" and plan.count > 1 and not route.findings.n_faster:
            message = "SGLang's guide advises repeated requests over n, for control and speed."
            yield warning("n-discouraged", "strategy", message, REPEAT)
        if plan.sampling.top_k == 0:
            message = "SGLang turns top K off with -1 and rejects 0."
            yield error("value-out-of-range", "sampling.top_k", message, fix("Use -1", "sampling.top_k", -1))
        if 0 < (plan.sampling.temperature or 0) < 1e-6:
            path = "sampling.temperature"
            message = "SGLang treats a temperature this low as greedy without saying so."
            yield error("value-out-of-range", path, message, fix("Use 0.01", path, 0.01))
        if plan.sampling.seed is not None:
            message = "SGLang 0.5 ignores the seed unless it runs with deterministic inference."
            yield warning("seed-may-be-ignored", "sampling.seed", message)
        if plan.tools and plan.response_format:
            message = "On SGLang 0.5 a response format displaces the constraint on tool calls."
            yield warning(
                "format-displaces-tools", "response_format", message, fix("Drop the format", "response_format")
            )
