"""Checks on JSON and on tool calls."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from planner.problems import Problem, error
from planner.selection.checks.base import Check, Finding, failed_at
from planner.selection.entry import Entry
from planner.selection.json_text import parse
from planner.selection.schemas import first_violation, lookaround_problems, schema_problems
from planner.values import Json, excerpt, plural

STRICT = Field(False, title="Strict: a fenced block does not count")


class ValidJson(Check):
    label = "Be valid JSON"
    type: Literal["json"] = "json"
    strict: bool = STRICT

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        return _not_json(entry, self.strict) or Finding(True, "valid JSON" + _fence_note(entry))

    def cause(self, entry: Entry) -> str:
        return "Not JSON"


class JsonSchema(Check):
    label = "Match a JSON Schema"
    type: Literal["json-schema"] = "json-schema"
    json_schema: Json = Field(
        alias="schema", title="Schema", description='{"type": "object", "required": ["priority"]}'
    )
    strict: bool = STRICT

    def problems(self, path: str, tools: list[Json]) -> Iterator[Problem]:
        return schema_problems(self.json_schema, f"{path}.schema")

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        if failure := _not_json(entry, self.strict):
            return failure
        if violation := first_violation(self.json_schema, entry.json.value):
            path, detail = violation
            return failed_at(entry.text, entry.json.spans().get(path, (0, 0)), f"breaks the schema: {detail}")
        return Finding(True, "matches the schema" + _fence_note(entry))

    def cause(self, entry: Entry) -> str:
        return "Not JSON" if _not_json(entry, self.strict) else "Breaks the schema"


class ToolCalls(Check):
    label = "Call the plan's tools correctly"
    type: Literal["tool-calls"] = "tool-calls"
    allow_none: bool = Field(False, title="An answer without a call passes")

    def problems(self, path: str, tools: list[Json]) -> Iterator[Problem]:
        if not tools:
            yield error("tools-required", path, "This check compares calls with the plan's tools, and it has none.")
        for tool in tools:
            if isinstance(function := tool.get("function"), dict):
                yield from lookaround_problems(function.get("parameters", {}), path)

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        if not entry.calls:
            return Finding(self.allow_none, "calls no tool")
        schemas = {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in tools}
        for number, (name, arguments) in enumerate(entry.calls, 1):
            call = f"call {number} ({excerpt(name)})"
            if name not in schemas:
                return Finding(False, f"{call} names no tool of the plan")
            parsed = parse(arguments or "{}")
            if parsed.error or parsed.fenced or not isinstance(parsed.value, dict):
                return Finding(False, f"{call} has arguments that are not a JSON object: {excerpt(arguments)}")
            if violation := first_violation(schemas[name], parsed.value):
                return Finding(False, f"{call} has wrong arguments: {violation[1]}")
        return Finding(True, plural(len(entry.calls), "valid tool call"))


def _not_json(entry: Entry, strict: bool) -> Finding | None:
    parsed = entry.json
    if parsed.error:
        return failed_at(entry.text, (parsed.error_at, parsed.error_at + 1), f"not JSON: {parsed.error}")
    if parsed.fenced and strict:
        fence = entry.text.index("```")
        return failed_at(entry.text, (fence, fence + 3), "JSON in a fenced block, and the plan is strict")
    return None


def _fence_note(entry: Entry) -> str:
    return ", in a fenced block" if entry.json.fenced else ""
