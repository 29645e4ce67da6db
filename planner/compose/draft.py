"""A draft is the form as typed. Inputs are named by their path in the plan, and an empty one follows the route."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from planner.compose import inputs
from planner.compose.inputs import Kind, Setting
from planner.plan import KNOBS
from planner.problems import Problem, error
from planner.selection.checks import CHECKS
from planner.values import Json

FIELDS: dict[str, Kind] = {
    **dict.fromkeys(("route", "strategy", "reasoning_effort", "sampling.profile", "response_format.type"), inputs.TEXT),
    **dict.fromkeys(("count", "max_tokens", "total_budget", "top_logprobs", "parent"), inputs.WHOLE),
    **dict.fromkeys(("thinking", "logprobs", "stream"), inputs.SWITCH),
    **dict.fromkeys(("tools", "extra_body", "response_format.json_schema"), inputs.JSON),
    **{f"sampling.{knob}": inputs.NUMBER for knob in KNOBS},
    **dict.fromkeys(("sampling.top_k", "sampling.seed", "sampling.num_beams"), inputs.WHOLE),
    "timeout_seconds": inputs.NUMBER,
    "stop": inputs.ESCAPED_LINES,
    "tool_choice": inputs.NAME_OR_JSON,
    "prefill": inputs.PROSE,
    **{f"expected.{name}": inputs.TEXT for name in ("expected", "extract", "field", "pattern")},
    **{f"selection.{name}": inputs.TEXT for name in ("rank_by", "vote.extract", "vote.field", "vote.pattern")},
    **{f"selection.{name}": inputs.TEXT for name in ("judge.route", "judge.criteria", "stop_early.when")},
    **{f"selection.{name}": inputs.WHOLE for name in ("judge.max_tokens", "stop_early.wave")},
}
# The form keeps these while they are hidden, but they are part of the plan only while another input has this value.
SHOWN_WHEN = {
    "selection.vote.": ("selection.rank_by", {"vote"}),
    "selection.judge.": ("selection.rank_by", {"judge"}),
    "selection.stop_early.wave": ("selection.stop_early.when", {"pass", "vote"}),
    "response_format.json_schema": ("response_format.type", {"json_schema"}),
    "sampling.num_beams": ("strategy", {"beam"}),
}
SETTINGS = {name: inputs.settings_of(check) for name, check in CHECKS.items()}


@dataclass
class CheckRow:
    prefix: str
    type: str
    label: str
    points: str
    settings: list[tuple[Setting, str, str]]


@dataclass
class Reading:
    raw: Json
    # Inputs that could not be read at all.
    problems: list[Problem] = field(default_factory=list)
    # The row of the form that each list item of the plan came from.
    rows: dict[str, str] = field(default_factory=dict)

    def input_for(self, path: str) -> str:
        for item, row in self.rows.items():
            if f"{path}.".startswith(f"{item}."):
                return row + path.removeprefix(item).removeprefix(".check").replace(".weight", ".points")
        return path


class Draft:
    def __init__(self, typed: Mapping[str, Any]) -> None:
        # Browsers send every line break as CRLF.
        self.typed = {name: str(typed[name]).replace("\r\n", "\n") for name in typed}

    @classmethod
    def of(cls, raw: Json) -> "Draft":
        typed = inputs_for(raw | {"response_format": _as_offered(raw.get("response_format") or {})})
        for position, message in enumerate(raw.get("messages", [])):
            rest = {name: value for name, value in message.items() if name not in ("role", "content")}
            row = {
                "role": message["role"],
                "content": message.get("content") or "",
                "rest": json.dumps(rest) if rest else "",
            }
            typed |= {f"turn.{position}.{name}": value for name, value in row.items()}
        policy = raw.get("selection", {})
        rows = [(check, None) for check in policy.get("checks", [])]
        rows += [(criterion["check"], criterion.get("weight", 1)) for criterion in policy.get("rubric") or []]
        for position, (check, weight) in enumerate(rows):
            typed[f"check.{position}.type"] = check["type"]
            typed[f"check.{position}.points"] = inputs.NUMBER.show(weight) if weight else ""
            for setting in SETTINGS[check["type"]]:
                if check.get(setting.name) is not None:
                    typed[f"check.{position}.{setting.name}"] = setting.kind.show(check[setting.name])
        return cls(typed)

    def turns(self) -> list[Json]:
        return [
            {"prefix": prefix} | {name: self.typed.get(f"{prefix}.{name}", "") for name in ("role", "content", "rest")}
            for prefix in self._rows("turn", "role")
        ]

    def checks(self) -> list[CheckRow]:
        rows = ((prefix, self.typed[f"{prefix}.type"]) for prefix in self._rows("check", "type"))
        return [self.check_row(prefix, kind) for prefix, kind in rows if kind in CHECKS]

    def check_row(self, prefix: str, kind: str) -> CheckRow:
        named = {f"{prefix}.{setting.name}": setting for setting in SETTINGS[kind]}
        settings = [(setting, name, self.typed.get(name, "")) for name, setting in named.items()]
        return CheckRow(prefix, kind, CHECKS[kind].label, self.typed.get(f"{prefix}.points", ""), settings)

    def read(self) -> Reading:
        reading = Reading({})
        raw = reading.raw
        for name, kind in FIELDS.items():
            if self._shown(name) and (value := self._value(name, kind, reading)) is not None:
                *parents, last = name.split(".")
                node = raw
                for parent in parents:
                    node = node.setdefault(parent, {})
                node[last] = value
        if "expected" not in raw.get("expected", {}):
            raw.pop("expected", None)
        raw["messages"] = list(self._messages(reading))
        if isinstance(inner := raw.get("response_format", {}).get("json_schema"), dict):
            raw["response_format"]["json_schema"] = _named(inner)
        self._read_checks(reading)
        return reading

    def _messages(self, reading: Reading) -> Iterator[Json]:
        turns = self.turns()
        # A turn that has been added but not yet written is no mistake.
        written = [turn for turn in turns if turn["content"].strip() or turn["rest"]]
        if not any(turn["role"] != "system" for turn in written):
            written += [turn for turn in turns if turn["role"] != "system"][:1]
        for position, turn in enumerate(written):
            reading.rows[f"messages.{position}"] = turn["prefix"]
            rest = self._value(f"{turn['prefix']}.rest", inputs.JSON, reading)
            content = {"content": turn["content"]} if turn["content"] or turn["role"] != "assistant" else {}
            yield {"role": turn["role"]} | content | (rest if isinstance(rest, dict) else {})

    def _read_checks(self, reading: Reading) -> None:
        for row in self.checks():
            values = {setting.name: self._value(name, setting.kind, reading) for setting, name, _ in row.settings}
            check = {"type": row.type} | {name: value for name, value in values.items() if value is not None}
            weight = self._value(f"{row.prefix}.points", inputs.NUMBER, reading)
            group = "checks" if weight is None else "rubric"
            listed = reading.raw.setdefault("selection", {}).setdefault(group, [])
            reading.rows[f"selection.{group}.{len(listed)}"] = row.prefix
            listed.append(check if weight is None else {"check": check, "weight": weight})

    def _rows(self, group: str, key: str) -> list[str]:
        """In the order of the form, which is the order in which a browser sends them."""
        return [match[1] for name in self.typed if (match := re.fullmatch(rf"({group}\.\w+)\.{key}", name))]

    def _shown(self, name: str) -> bool:
        conditions = (condition for prefix, condition in SHOWN_WHEN.items() if name.startswith(prefix))
        return all(self.typed.get(other) in values for other, values in conditions)

    def _value(self, name: str, kind: Kind, reading: Reading) -> Any:
        text = self.typed.get(name, "")
        if not (text if kind in (inputs.PROSE, inputs.ESCAPED_LINES) else text.strip()):
            return None
        try:
            return kind.read(text)
        except ValueError as fault:
            reading.problems.append(error("value-invalid", name, str(fault)))
            return None


def _named(schema: Json) -> Json:
    """People paste a bare schema, or leave out its name. The wire wants it wrapped and named."""
    return {"name": "answer"} | (schema if "schema" in schema else {"schema": schema})


def _as_offered(response_format: Json) -> Json:
    """Two spellings that mean the same as one of the form's own."""
    if response_format.get("type") == "json_object" and "schema" in response_format:
        return {"type": "json_schema", "json_schema": _named({"schema": response_format["schema"]})}
    return {} if response_format.get("type") == "text" else response_format


def inputs_for(changes: Json) -> dict[str, str]:
    """The text that each input must hold for the plan to have these values at these paths."""
    typed = {}
    for path, value in changes.items():
        for name, kind in FIELDS.items():
            if f"{name}.".startswith(f"{path}."):
                inner = value
                for step in name.removeprefix(path).split(".")[1:]:
                    inner = inner.get(step) if isinstance(inner, dict) else None
                typed[name] = "" if inner is None else kind.show(inner)
    return typed
