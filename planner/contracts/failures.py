"""What a failure means for the ledger, and what to tell the person."""

from dataclasses import dataclass
from typing import Literal

from planner.values import Json


@dataclass(frozen=True)
class Failure:
    # `unsent` and `refused` only where nothing can have been generated.
    outcome: Literal["unsent", "refused", "broken", "unknown", "cancelled"]
    cause: str
    sentence: str
    retry: bool = False
    # Every other request of the run would meet the same answer.
    stops_siblings: bool = False


BAD_KEY = Failure("refused", "key", "The provider rejected the key. An admin can enter a new one.", stops_siblings=True)
NO_BALANCE = Failure("refused", "balance", "The account's balance is empty. Top it up first.", stops_siblings=True)
NO_QUOTA = Failure("refused", "quota", "The account's quota is spent. Wait for it to reset.", stops_siblings=True)
RATE_LIMITED = Failure("refused", "rate", "The provider is limiting requests. Try later, or fewer at once.", retry=True)
BUSY = Failure("refused", "busy", "The server is too busy to take the request. Try again later.", retry=True)
REJECTED = Failure("refused", "request", "The server rejected the request. Change the plan to suit its answer.")
NOT_FOUND = Failure(
    "refused", "address", "The server knows no such model or path. Check the route's model and address."
)
REDIRECTED = Failure("refused", "address", "The server redirected, which Lineup never follows. Correct the address.")
SERVER_FAULT = Failure("unknown", "server", "The server failed after receiving the request. Check its health.")


def by_status(status: int, error: Json) -> Failure:
    if status in (401, 403):
        return BAD_KEY
    if status == 402:
        return NO_BALANCE
    if status == 429:
        spent = any(
            name in (error.get("code"), error.get("type")) for name in ("insufficient_quota", "budget_exceeded")
        )
        return NO_QUOTA if spent else RATE_LIMITED
    if status == 404:
        return NOT_FOUND
    if status < 400:
        return REDIRECTED
    # Timeouts, conflicts and gateway errors can all follow a generation.
    return SERVER_FAULT if status >= 500 or status in (408, 409, 499) else REJECTED
