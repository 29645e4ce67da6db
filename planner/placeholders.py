"""`{{column}}` in a plan: plain substitution, done once, so that a cell's own braces stay as they are."""

import re
from collections.abc import Callable, Sequence

from planner.plan import Plan
from planner.selection.checks.base import Check
from planner.selection.checks.text import Equals
from planner.selection.policy import Policy
from planner.tables.table import key

# No braces inside and no quote first, so that JSON is never taken for one.
PLACEHOLDER = re.compile(r"\{\{(?! *[\"'])([^{}\n]{1,200})\}\}")


def names_in(text: str | None) -> list[str]:
    return [name.strip() for name in PLACEHOLDER.findall(text or "") if name.strip()]


def prompt_names(plan: Plan) -> list[str]:
    """Once for each time that it stands in what is sent."""
    return [name for text in (*(message.content for message in plan.messages), plan.prefill) for name in names_in(text)]


def policy_names(policy: Policy) -> list[str]:
    checks = [*policy.checks, *(criterion.check for criterion in policy.rubric or [])]
    return [name for check in checks if isinstance(check, Equals) for name in names_in(check.expected)]


def answer_names(plan: Plan) -> list[str]:
    return names_in(plan.expected.expected) if plan.expected else []


def filler(columns: Sequence[str], cells: Sequence[str | None]) -> Callable[[str], str]:
    values = dict(zip(map(key, columns), cells, strict=True))
    return lambda text: PLACEHOLDER.sub(lambda found: values.get(key(found[1]), found[0]) or "", text)


def filled_policy(policy: Policy, fill: Callable[[str], str]) -> Policy:
    if not policy_names(policy):
        return policy
    rubric = policy.rubric and [one.model_copy(update={"check": _filled(one.check, fill)}) for one in policy.rubric]
    return policy.model_copy(update={"checks": [_filled(check, fill) for check in policy.checks], "rubric": rubric})


def filled(plan: Plan, fill: Callable[[str], str]) -> Plan:
    return plan.but(
        messages=[one.model_copy(update={"content": one.content and fill(one.content)}) for one in plan.messages],
        prefill=plan.prefill and fill(plan.prefill),
        selection=filled_policy(plan.selection, fill),
        expected=plan.expected and _filled(plan.expected, fill),
    )


def _filled(check: Check, fill: Callable[[str], str]) -> Check:
    return check.model_copy(update={"expected": fill(check.expected)}) if isinstance(check, Equals) else check
