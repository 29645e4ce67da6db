"""vLLM: one request with `n`, which reads the prompt once."""

from collections.abc import Iterator

from planner.contracts.base import SelfHosted
from planner.plan import Plan
from planner.problems import Problem, error, fix
from planner.route import RouteSpec


class VLLM(SelfHosted):
    kind = "vllm"
    label = "vLLM"
    summary = "Your own server. One request draws every candidate."
    preset = {"base_url": "http://127.0.0.1:8001/v1", "max_concurrency": 32}
    default_strategy = "single-request"
    takes_prefill = True
    cap_field = "max_completion_tokens"
    version_path = "/version"

    def problems(self, plan: Plan, route: RouteSpec) -> Iterator[Problem]:
        if 0 < (plan.sampling.temperature or 0) < 0.01:
            path = "sampling.temperature"
            message = "vLLM raises a temperature between 0 and 0.01 to 0.01 without saying so."
            yield error("value-out-of-range", path, message, fix("Use 0.01", path, 0.01))
