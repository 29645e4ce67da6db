"""A route as a plain value: what the guard reads and a run freezes. It never holds the key."""

import math
from dataclasses import dataclass
from fractions import Fraction

from planner.values import Value

# Money is counted in whole billionths of a dollar, so that sums are exact on every database.
NANO = 10**9


@dataclass(frozen=True)
class Usage:
    input: int
    output: int
    cached: int = 0
    reasoning: int | None = None


class Prices(Value):
    """Dollars per million tokens, as decimal strings."""

    input: str
    output: str
    cached: str | None = None

    def cost(self, usage: Usage) -> int:
        cached = min(usage.cached, usage.input)
        per_million = (
            (usage.input - cached) * Fraction(self.input)
            + cached * Fraction(self.cached or self.input)
            + usage.output * Fraction(self.output)
        )
        return math.ceil(per_million * NANO / 10**6)


class Findings(Value):
    """What a probe saw the endpoint do. None: not found out."""

    version: str | None = None
    context_length: int | None = None
    n_honoured: bool | None = None
    stream_indexed: bool | None = None
    cap_honoured: bool | None = None
    sampling_works: bool | None = None
    usage_returned: bool | None = None
    logprobs_returned: bool | None = None
    # From the timing probe: `n` clearly beat repeated requests.
    n_faster: bool | None = None


class RouteSpec(Value):
    id: int = 0
    name: str
    kind: str
    model: str
    base_url: str = ""
    max_candidates: int = 4
    max_cap: int | None = None
    context_length: int | None = None
    default_cap: int = 512
    default_thinking: bool | None = None
    indexed_streams: bool = True
    supports_n: bool = False
    # None leaves it to the contract.
    offers_logprobs: bool | None = None
    # The chat template opens the think block itself, so a reply holds only the closing tag.
    opens_thinking: bool = False
    stall_seconds: int = 120
    metered: bool = False
    prices: Prices | None = None
    findings: Findings = Findings()

    @property
    def streams_are_indexed(self) -> bool:
        return self.indexed_streams and self.findings.stream_indexed is not False

    @property
    def context(self) -> int | None:
        return self.context_length or self.findings.context_length

    def cost(self, usage: Usage) -> int | None:
        """None on an unpriced route: unknown is not free."""
        return self.prices.cost(usage) if self.prices else None


def usd(amount: int | None) -> float | None:
    return None if amount is None else amount / NANO


def dollars(amount: int | None) -> str:
    if amount is None:
        return "no price"
    if 0 < amount < NANO // 10**6:
        return "< $0.000001"
    places = 2 if amount == 0 or amount >= NANO else 4 if amount >= NANO // 1000 else 6
    return f"${amount / NANO:,.{places}f}"
