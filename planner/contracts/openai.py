"""OpenAI's chat completions."""

from planner.contracts.base import Contract, Draw


class OpenAI(Contract):
    kind = "openai"
    label = "OpenAI"
    summary = "Hosted. Repeated requests by default."
    preset = {"base_url": "https://api.openai.com/v1", "metered": True, "default_cap": 1024}
    takes_n = True
    cap_field = "max_completion_tokens"
    efforts = ("minimal", "low", "medium", "high", "xhigh")

    def headers(self, draw: Draw) -> dict[str, str]:
        return {"X-Client-Request-Id": draw.attempt_id}
