"""The guard: one function that says whether a plan may run, for the page, the API and the launch."""

from planner.guard.review import Review, review, review_policy
from planner.guard.snapshot import Allowance, Snapshot

__all__ = ["Allowance", "Review", "Snapshot", "review", "review_policy"]
