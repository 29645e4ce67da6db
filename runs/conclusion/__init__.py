"""What follows when a run has nothing in flight: another wave, the judge, or selection and its final status.

A case is read in one transaction, decided outside any, and applied in another if the run has not changed since.
"""

from planner.db import turn
from runs.conclusion.applying import apply, plain
from runs.conclusion.case import read
from runs.conclusion.deciding import choose, decide, question

__all__ = ["apply", "choose", "conclude", "decide", "plain", "question", "read"]


def conclude(run_ids: list[int]) -> None:
    """All three steps in this thread, for a page that has just ended a run's last attempts."""
    if run_ids:
        with turn():
            cases = read(run_ids)
        steps = [decide(case) for case in cases if case.run.due_at]
        with turn():
            apply(steps)
