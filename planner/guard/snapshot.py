"""What the guard is told of the team, so that it needs no database."""

from dataclasses import dataclass, field

from planner.route import RouteSpec

DEFAULT_PROFILE = "balanced"


@dataclass(frozen=True)
class Allowance:
    """What is left this month under one limit."""

    owner: str
    # None applies it to every route.
    route_id: int | None
    tokens: int | None = None
    money: int | None = None
    # Tokens that count as spent, but may yet come back.
    held: int = 0


@dataclass(frozen=True)
class Snapshot:
    # Only the routes that this person may use.
    routes: dict[str, RouteSpec]
    profiles: dict[str, dict[str, float]]
    allowances: list[Allowance] = field(default_factory=list)
