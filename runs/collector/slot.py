"""One choice of a reply: its accumulator, and the candidate that it becomes."""

import re
from dataclasses import dataclass, field

from planner.values import Json, loads
from runs.collector import tokens
from runs.collector.text import Masker, Strand, storable
from runs.collector.tool_calls import ToolCalls

# A finish reason's state and defect. Any other reason is never success.
ENDINGS = {
    "stop": ("finished", ""),
    "tool_calls": ("finished", ""),
    "length": ("truncated", "It was cut off at its cap."),
    "model_context_window_exceeded": ("truncated", "It was cut off by the model's context window."),
    "abort": ("aborted", "The server aborted it."),
    "repetition": ("aborted", "The server stopped it for repeating itself."),
    "sensitive": ("filtered", "The provider's content filter stopped it."),
    "content_filter": ("filtered", "The provider's content filter stopped it."),
    "network_error": ("failed", "The provider failed while generating it."),
    "error": ("failed", "The provider failed while generating it."),
}
OPENER = re.compile(r"\s*<think>")


@dataclass
class Drawn:
    state: str
    content: str = ""
    reasoning: str = ""
    tool_calls: list[Json] = field(default_factory=list)
    finish_reason: str | None = None
    choice_index: int | None = None
    # Why it cannot win. Empty if it can.
    defect: str = ""
    notes: list[str] = field(default_factory=list)
    output_tokens: int | None = None
    beam_score: float | None = None
    scores: tokens.Scores | None = None

    def bar(self, defect: str) -> None:
        self.state, self.defect = "doubtful", defect


class Slot:
    def __init__(self) -> None:
        self.content, self.reasoning, self.tools = Strand(), Strand(), ToolCalls()
        self.tokens: list[tokens.Token] = []
        self.endings: list[str] = []
        self.size = 0
        self.late_text = False
        self.duplicated = False
        self.local: Json = {}

    def add(self, choice: Json, whole: bool) -> bool:
        """Returns whether the choice brought text. The delta comes before the finish reason, which may share it."""
        before = self.size
        delta = choice.get("delta")
        if not isinstance(delta, dict):
            delta = choice["message"] if isinstance(choice.get("message"), dict) and (whole or not self.size) else {}
        if text := _text(delta.get("content") or delta.get("refusal")):
            self.content.add(text)
            self.size += len(text)
        # Some servers send the same text under both names.
        if (thought := delta.get("reasoning_content") or delta.get("reasoning")) and (text := _text(thought)):
            self.reasoning.add(text)
            self.size += len(text)
        if fragments := delta.get("tool_calls"):
            self.size += sum(self.tools.add(fragment, whole) for fragment in objects(fragments))
        if isinstance(logprobs := choice.get("logprobs"), dict):
            self.tokens += map(tokens.read, objects(logprobs.get("content")))
        if self.endings and self.size > before:
            self.late_text = True
        if reason := choice.get("finish_reason"):
            self.endings.append(storable(str(reason)))
        if isinstance(local := choice.get("lineup"), dict):
            self.local = local
        return self.size > before

    def close(self, masker: Masker, opens_thinking: bool) -> Drawn:
        content, reasoning = masker.output(self.content.close()), masker.output(self.reasoning.close())
        drawn = Drawn("unended", content, reasoning, self.tools.close(masker), defect="It ended with no reason given.")
        if not reasoning:
            _split_thinking(drawn, opens_thinking)
        self.endings = [masker.output(ending)[:100] for ending in self.endings]
        if self.endings:
            reason = drawn.finish_reason = self.endings[0]
            drawn.state, drawn.defect = ENDINGS.get(
                reason, ("failed", f"It ended for an unknown reason. The server said “{reason}”.")
            )
            if other := next((later for later in self.endings if later != reason), None):
                drawn.notes.append(f"The server later gave another finish reason, “{other}”. The first is kept.")
        if drawn.reasoning and not drawn.content.strip() and not drawn.tool_calls:
            if drawn.finish_reason == "length":
                drawn.defect = "Its whole cap was spent on reasoning."
            elif drawn.state == "finished":
                drawn.defect = "It is empty. The answer may be in its reasoning."
        strands = [self.content, self.reasoning, *(call.arguments for call in self.tools.calls)]
        if any(strand.substituted for strand in strands):
            drawn.notes.append("NUL or broken characters were replaced with �. The raw reply has them as sent.")
        if self.tools.guessed:
            drawn.notes.append("Tool call fragments had neither id nor index, and were joined to the last call.")
        # Tokens would spell out what has been masked.
        if self.tokens and content == self.content.close():
            drawn.scores = tokens.align(self.tokens, drawn.content, bool(drawn.reasoning))
        return drawn


def unfinished_call(drawn: Drawn, may_be_cut: bool) -> bool:
    """vLLM reports `tool_calls` even for a call that the cap cut, so the arguments have to speak for themselves."""
    for call in drawn.tool_calls:
        arguments = call["function"]["arguments"]
        try:
            loads(arguments if arguments or may_be_cut else "{}")
        except ValueError:
            return True
    return False


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "".join(part["text"] for part in objects(value) if isinstance(part.get("text"), str)) if value else ""


def _split_thinking(drawn: Drawn, opens_thinking: bool) -> None:
    opener = OPENER.match(drawn.content)
    if opener or (opens_thinking and drawn.content):
        thought, _, answer = drawn.content[opener.end() if opener else 0 :].partition("</think>")
        drawn.reasoning, drawn.content = thought.strip(), answer.lstrip()
        drawn.notes.append("The reasoning came inside the text and was split off at </think>.")
