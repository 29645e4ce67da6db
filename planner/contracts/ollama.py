"""Ollama's OpenAI-style endpoint, which drops `n`, `tool_choice` and `max_completion_tokens` in silence."""

from planner.contracts.base import OPENAI_RANGES, Contract, Range


class Ollama(Contract):
    kind = "ollama"
    label = "Ollama"
    summary = "Your own Ollama. Repeated requests only."
    preset = {"base_url": "http://127.0.0.1:11434/v1", "max_concurrency": 4}
    tool_choices = ("auto",)
    max_stops = 16
    ranges = OPENAI_RANGES | dict.fromkeys(("presence_penalty", "frequency_penalty"), Range(-2, 2, 0.0))
    # It has only 999 of them.
    unique_ids = False
    version_path = "/api/version"
