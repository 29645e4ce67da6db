"""A plan: what to ask, of which route, how many times, within what budget, and how to choose."""

from typing import Annotated, Any, Literal

from pydantic import Field

from planner.selection.checks.text import Equals
from planner.selection.policy import Policy
from planner.values import Json, Value, digest, dumps, excerpt

Strategy = Literal["single-request", "repeated", "beam"]
MAX_CANDIDATES = 64
MAX_CAP = 1_000_000
MAX_BUDGET = 10**12
MAX_DEADLINE = 24 * 3600


class Message(Value):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | None = None
    name: str | None = None
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None


class Sampling(Value):
    profile: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    num_beams: int | None = None

    def knobs(self) -> dict[str, float]:
        """The values that shape the distribution, where they are set."""
        return {name: value for name in KNOBS if (value := getattr(self, name)) is not None}

    @property
    def greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1


KNOBS = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty")


class Plan(Value):
    route: str
    messages: Annotated[list[Message], Field(min_length=1, max_length=2000)]
    count: Annotated[int, Field(ge=1, le=10**9)]
    max_tokens: Annotated[int, Field(ge=1, le=MAX_CAP)]
    total_budget: Annotated[int, Field(ge=1, le=MAX_BUDGET)]
    strategy: Strategy | None = None
    sampling: Sampling = Sampling()
    stop: list[Annotated[str, Field(min_length=1, max_length=1000)]] | None = None
    thinking: bool | None = None
    reasoning_effort: str | None = None
    tools: Annotated[list[Json], Field(max_length=1000)] | None = None
    tool_choice: str | Json | None = None
    response_format: Json | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    stream: bool | None = None
    timeout_seconds: Annotated[float, Field(gt=0, le=MAX_DEADLINE)] | None = None
    # The start of the answer, which every candidate continues.
    prefill: str | None = None
    # The run that this plan was branched or copied from.
    parent: Annotated[int, Field(ge=1, lt=2**63)] | None = None
    selection: Policy = Policy()
    # Grades a batch's candidates afterwards. It takes no part in the choice.
    expected: Equals | None = None
    extra_body: Json | None = None

    def but(self, **changes: Any) -> "Plan":
        return self.model_copy(update=changes)

    @property
    def slots(self) -> list[list[int]]:
        """The candidates that each request carries."""
        indices = list(range(self.count))
        return [[index] for index in indices] if self.strategy == "repeated" else [indices]

    @property
    def judge_cap(self) -> int:
        judge = self.selection.active_judge
        return judge.max_tokens if judge else 0

    @property
    def reserved_tokens(self) -> int:
        return self.count * self.max_tokens + self.judge_cap

    @property
    def conversation(self) -> list[Json]:
        return [message.plain() for message in self.messages]

    @property
    def prompt_digest(self) -> str:
        return digest(dumps([self.conversation, self.tools, self.prefill]))

    @property
    def title(self) -> str:
        asked = [message.content for message in self.messages if message.role == "user" and message.content]
        return excerpt(asked[-1] if asked else self.messages[-1].content or "", 140)
