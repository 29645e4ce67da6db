"""llama.cpp's server."""

from collections.abc import Iterator

from planner.contracts import failures
from planner.contracts.base import SelfHosted
from planner.plan import Plan
from planner.problems import NO_LOGPROBS, Problem, error, fix
from planner.route import RouteSpec
from planner.values import Json


class LlamaCpp(SelfHosted):
    kind = "llamacpp"
    label = "llama.cpp"
    summary = "Your own llama-server. Repeated requests by default."
    preset = {"base_url": "http://127.0.0.1:8080/v1", "max_concurrency": 4}
    # It reads `tool_choice` as a string, and answers a named one with plain text.
    tool_choices = ("auto", "none", "required")
    max_stops = 16
    usage_per_choice = True
    version_path = "/props"

    def problems(self, plan: Plan, route: RouteSpec) -> Iterator[Problem]:
        if plan.logprobs and plan.tools and plan.stream:
            yield error(
                "feature-not-supported",
                "logprobs",
                "llama.cpp refuses token probabilities while it streams tool calls.",
                NO_LOGPROBS,
                fix("Do not stream", "stream", False),
            )

    def sampling(self, plan: Plan) -> Json:
        knobs = super().sampling(plan)
        knobs["repeat_penalty"] = knobs.pop("repetition_penalty")
        return knobs

    def failure(self, status: int, error: Json) -> failures.Failure:
        still_loading = status == 503 and error.get("type") == "unavailable_error"
        return failures.BUSY if still_loading else super().failure(status, error)
