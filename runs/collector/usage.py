"""Usage as a server reports it, and whether it can be believed."""

from dataclasses import dataclass, field

from planner.route import Usage
from planner.values import Json

# No honest count is this large, and the ledger's sums must fit 64 bits.
MOST_TOKENS = 10**9


@dataclass
class Reports:
    last: Json | None = None
    # Reports that came on events of their own.
    alone: list[Json] = field(default_factory=list)
    # How many came beside text, and whether the last one did, or was followed by more.
    with_text: int = 0
    last_with_choice: bool = False
    outdated: bool = False

    def add(self, usage: Json, with_choice: bool, with_text: bool) -> None:
        self.last, self.last_with_choice, self.outdated = usage, with_choice, False
        self.with_text += with_text
        if not with_choice:
            self.alone.append(usage)


@dataclass(frozen=True)
class Seen:
    """What the reply itself shows, to hold the report against."""

    choices: int
    with_text: int
    at_cap: int
    cap: int
    streamed: bool
    # The reply ran to its end, so no later report is missing.
    whole: bool


def believed(reports: Reports, seen: Seen, per_choice: bool) -> tuple[Usage | None, str]:
    """The request's usage, or None and the reason."""
    if reports.last is None:
        return None, "The server returned no usage."
    usage = read(reports.last)
    if usage is None or not usage.input + usage.output or (not usage.output and seen.with_text):
        return None, "The server's usage is unreadable or zero, so it counts as unknown."
    # Some gateways count reasoning beside the completion instead of in it.
    if (usage.reasoning or 0) > usage.output or (
        _count(reports.last, "total_tokens") or 0
    ) > usage.input + usage.output:
        return None, "The server's usage does not add up, so it counts as unknown."
    several = seen.choices > 1
    if reports.outdated or not seen.whole or usage.output < reports.with_text:
        return None, "The server's usage is a count from part of the way, so it counts as unknown."
    parts = [part for report in reports.alone if (part := read(report))]
    if several and per_choice and len(parts) == seen.choices:
        total = [sum(getattr(part, name) for part in parts) for name in ("input", "output", "cached")]
        return Usage(*total), "The server reported usage for each choice; the receipt adds them up."
    one_choice_only = seen.at_cap and seen.with_text > 1 and usage.output <= seen.cap
    if several and (
        per_choice or one_choice_only or (seen.streamed and reports.with_text > 1 and reports.last_with_choice)
    ):
        return None, "The server's usage covers only one of the choices, so it counts as unknown."
    return usage, ""


def read(report: Json) -> Usage | None:
    prompt, completion = _count(report, "prompt_tokens"), _count(report, "completion_tokens")
    if prompt is None or completion is None:
        return None
    cached = _count(report.get("prompt_tokens_details"), "cached_tokens")
    reasoning = _count(report.get("completion_tokens_details"), "reasoning_tokens") or _count(
        report, "reasoning_tokens"
    )
    return Usage(prompt, completion, cached or 0, reasoning)


def _count(report: object, name: str) -> int | None:
    value = report.get(name) if isinstance(report, dict) else None
    return value if type(value) is int and 0 <= value < MOST_TOKENS else None
