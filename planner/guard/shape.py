"""Raw JSON into a Plan, keeping every field that is sound so that the rules can still speak of it."""

import copy
import json
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from planner.plan import MAX_BUDGET, MAX_CANDIDATES, Plan, Sampling
from planner.problems import DRAW_ONE, Problem, error, fix
from planner.selection.checks import CHECKS
from planner.selection.policy import Policy
from planner.values import MAX_NESTING, Json, excerpt, listing, too_deep

MAX_PLAN_BYTES = 8 * 2**20
MAX_PROBLEMS = 50
# They keep the rules going when a required field is unusable; no problem is ever reported about them.
STAND_INS: Json = {
    "route": "",
    "messages": [{"role": "user", "content": "?"}],
    "count": 1,
    "max_tokens": 1,
    "total_budget": MAX_BUDGET,
}
MISSING = {
    "max_tokens": ("candidate-cap-required", "Set a cap per candidate. Without one there is no worst case to reserve."),
    "total_budget": ("total-budget-required", "Set a total budget for the run."),
}
KNOWN_NAMES = [*Plan.model_fields, *Sampling.model_fields, *Policy.model_fields]


def parse(raw: object) -> tuple[Plan | None, list[Problem]]:
    if not isinstance(raw, dict):
        return None, [error("plan-invalid", "", "A plan is a JSON object.")]
    if problem := _unreadable(raw):
        return None, [problem]
    problems: list[Problem] = []
    while True:
        try:
            return Plan.model_validate(raw), problems[:MAX_PROBLEMS]
        except ValidationError as invalid:
            faults = invalid.errors(include_url=False)
        if not problems:
            # Later rounds only find the holes that this one leaves.
            problems = list({problem.field: problem for problem in map(_problem, faults[:MAX_PROBLEMS])}.values())
            raw = copy.deepcopy(raw)
        for fault in faults:
            _discard(raw, _path(fault))


def _unreadable(raw: Json) -> Problem | None:
    if too_deep(raw):
        return error("plan-too-large", "", f"The plan is nested more than {MAX_NESTING} deep.")
    try:
        size = len(json.dumps(raw, allow_nan=False, ensure_ascii=False).encode())
    except UnicodeEncodeError:
        return error("plan-invalid", "", "The plan holds half of a surrogate pair, which is not text.")
    except ValueError:
        return error("plan-invalid", "", "The plan holds NaN or an infinite number, which JSON does not have.")
    if size > MAX_PLAN_BYTES:
        return error("plan-too-large", "messages", f"The plan is {size / 2**20:.1f} MB; the limit is 8 MB.")
    return None


def _path(fault: ErrorDetails) -> list[Any]:
    """Where the fault is, without the names that pydantic gives the branches of a union."""
    path = list(fault["loc"])
    if path[0] == "tool_choice":
        return path[:1]
    at = {"checks": 3, "rubric": 4}.get(str(path[1])) if path[0] == "selection" and len(path) > 1 else None
    if at and len(path) > at and path[at] in CHECKS:
        del path[at]
    return path


def _discard(raw: Json, path: list[Any]) -> None:
    if path[0] in STAND_INS:
        raw[path[0]] = STAND_INS[path[0]]
    elif path[0] in ("sampling", "selection") and len(path) > 1 and isinstance(raw.get(path[0]), dict):
        section = raw[path[0]]
        if path[1] in ("checks", "rubric") and len(path) > 2:
            # A check that asks nothing keeps its neighbours at their positions.
            blank = {"type": "json"}
            section[path[1]][path[2]] = blank if path[1] == "checks" else {"check": blank}
        else:
            section.pop(path[1], None)
    else:
        raw.pop(path[0], None)


def _problem(fault: ErrorDetails) -> Problem:
    path = _path(fault)
    field, name, kind = ".".join(map(str, path)), str(path[-1]), fault["type"]
    if field == "count" and kind == "less_than_equal":
        message = f"No route allows more than {MAX_CANDIDATES} candidates a run."
        return error("portable-candidate-cap-exceeded", field, message, fix("Draw 3", field, 3))
    if field == "count":
        given = "" if kind == "missing" else f", not {excerpt(json.dumps(fault['input'], ensure_ascii=False), 30)}"
        message = f"The count must be a whole number, 1 or more{given}."
        return error("candidate-count-below-one", field, message, DRAW_ONE, fix("Draw 3", field, 3))
    if field in MISSING and (kind == "missing" or fault["input"] is None):
        return error(MISSING[field][0], field, MISSING[field][1])
    if kind == "missing" or (kind == "too_short" and not fault["input"]):
        return error("field-required", field, "Write a prompt." if field == "messages" else f"“{name}” is required.")
    # A fix cannot reach into a list, and cannot remove what is required.
    removable = path[0] not in STAND_INS and all(isinstance(step, str) and "." not in step for step in path)
    fixes = [fix("Remove it", field)] if removable else []
    if kind == "extra_forbidden":
        near = [known for known in get_close_matches(name[:50], KNOWN_NAMES, 1) if known != name]
        hint = f" Did you mean “{near[0]}”?" if near else ""
        return error("unknown-field", field, f"“{excerpt(name)}” is not a field here.{hint}", *fixes)
    if kind.startswith("union_tag"):
        return error("value-invalid", field, f"A check's type is one of {listing(list(CHECKS), 'or')}.")
    expected = {
        "int_type": "must be a whole number",
        "float_type": "must be a number",
        "bool_type": "must be true or false",
        "dict_type": "must be a JSON object",
        "model_type": "must be a JSON object",
        "list_type": "must be a list",
        "string_pattern_mismatch": "must not be blank",
    }.get(kind) or fault["msg"].replace("Input should", "must").replace("String should", "must").replace(
        "List should", "must"
    )
    return error("value-invalid", field, f"“{name if isinstance(path[-1], str) else field}” {expected}.", *fixes)
