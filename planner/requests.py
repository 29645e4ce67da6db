"""The requests of a plan: their ids and seeds, and how they look on a command line."""

import secrets
import shlex
from dataclasses import dataclass, replace

from django.utils.crypto import salted_hmac

from planner.contracts import CONTRACTS
from planner.contracts.base import Draw, Request
from planner.guard.drawing import MAX_SEED
from planner.plan import Plan
from planner.route import RouteSpec
from planner.values import digest, pretty


@dataclass(frozen=True)
class Draws:
    """Ids and seeds follow from the launch's nonce, so a preview shows the very ones that will be sent."""

    plan: Plan
    route: RouteSpec
    nonce: str

    def attempt_id(self, name: object) -> str:
        return digest(f"{self.nonce}/{name}")[:32]

    def seed(self, first_slot: int) -> int | None:
        if not CONTRACTS[self.route.kind].takes_seed:
            return None
        typed = self.plan.sampling.seed
        # Engines give choice i of one request the seed + i. Repeated requests do the same.
        return (int(digest(self.nonce), 16) % MAX_SEED if typed is None else typed) + first_slot

    def draw(self, slots: list[int]) -> Draw:
        return Draw(self.attempt_id(slots[0]), len(slots), self.seed(slots[0]))

    def request(self, slots: list[int], id_prefix: str = "") -> Request:
        draw = self.draw(slots)
        return CONTRACTS[self.route.kind].request(
            self.plan, self.route, replace(draw, attempt_id=id_prefix + draw.attempt_id)
        )

    def requests(self, id_prefix: str = "") -> list[Request]:
        return [self.request(slots, id_prefix) for slots in self.plan.slots]


def nonce_for(user_id: int, key: str | None) -> str:
    """The same for the same person and key, and different on every installation."""
    return (
        salted_hmac("lineup.launch", f"{user_id}/{key}", algorithm="sha256").hexdigest()
        if key
        else secrets.token_hex(32)
    )


def curl(request: Request) -> str:
    """The key is left to the shell's `$API_KEY`."""
    headers = {"Content-Type": "application/json"} | request.headers
    lines = [f"curl -N {shlex.quote(request.url)}", '-H "Authorization: Bearer $API_KEY"']
    lines += [f"-H {shlex.quote(f'{name}: {value}')}" for name, value in headers.items()]
    return " \\\n  ".join([*lines, f"--data-raw {shlex.quote(pretty(request.body))}"])
