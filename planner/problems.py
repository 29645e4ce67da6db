"""The guard's objections, and the fixes that answer them."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

from planner.values import Json


@dataclass(frozen=True)
class Fix:
    label: str
    # Dotted plan paths and their new values. None removes the field.
    set: Json

    def apply(self, raw: Json) -> Json:
        for path, value in self.set.items():
            raw = _with(raw, path.split("."), value)
        return raw


@dataclass(frozen=True)
class Problem:
    code: str
    severity: Literal["error", "warning"]
    field: str
    message: str
    fixes: list[Fix] = dataclasses.field(default_factory=list)


def error(code: str, path: str, message: str, *fixes: Fix) -> Problem:
    return Problem(code, "error", path, message, list(fixes))


def warning(code: str, path: str, message: str, *fixes: Fix) -> Problem:
    return Problem(code, "warning", path, message, list(fixes))


def fix(label: str, path: str, value: object = None) -> Fix:
    return Fix(label, {path: value})


DRAW_ONE = fix("Draw 1", "count", 1)
REPEAT = fix("Use repeated requests", "strategy", "repeated")
NO_LOGPROBS = Fix("Leave them out", {"logprobs": False, "top_logprobs": None})


class Refused(Exception):
    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(" ".join(problem.message for problem in problems if problem.severity == "error"))
        self.problems = problems


def refuse(code: str, message: str, field: str = "") -> Refused:
    return Refused([error(code, field, message)])


def _with(node: object, path: list[str], value: object) -> Json:
    changed = dict(node) if isinstance(node, dict) else {}
    key, *rest = path
    if rest:
        changed[key] = _with(changed.get(key), rest, value)
    elif value is None:
        changed.pop(key, None)
    else:
        changed[key] = value
    return changed
