"""Users' JSON Schemas, compiled so that they can reach neither a file nor the network, nor hold the process up."""

import math
import subprocess
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from planner.problems import Problem, error
from planner.selection.json_text import Path, dotted, leaves
from planner.values import dumps, excerpt, loads

Violation = tuple[Path, str]
# References can make validation exponential, and the validator cannot be interrupted. A schema that may unfold to
# more nodes than this is run in a process of its own.
MOST_NODES = 20_000
APART_SECONDS = 3


def external_reference(schema: Any, field: str) -> Problem | None:
    for path, value in leaves(schema):
        if path and path[-1] in ("$ref", "$dynamicRef") and isinstance(value, str) and not value.startswith("#"):
            message = (
                f"The schema refers to “{excerpt(value)}”. Only references within it, starting with #, are allowed."
            )
            return error("schema-external-reference", field, message)
    return None


def sent_schema_problems(schema: Any, field: str) -> Iterator[Problem]:
    """For a schema that only the engine applies."""
    if problem := external_reference(schema, field):
        yield problem
    elif fault := _fault(dumps(schema), linear=False):
        yield error("schema-invalid", field, f"This is not a usable JSON Schema: {fault}")


def schema_problems(schema: Any, field: str) -> Iterator[Problem]:
    """For a schema that Lineup applies."""
    return iter(list(sent_schema_problems(schema, field)) or lookaround_problems(schema, field))


def lookaround_problems(schema: Any, field: str) -> Iterator[Problem]:
    text = dumps(schema)
    if (fault := _fault(text, linear=True)) and not _fault(text, linear=False):
        message = f"Lineup's checks match in linear time, so a pattern cannot look around or refer back: {fault}"
        yield error("schema-invalid", field, message)


def _fault(schema: bytes, linear: bool) -> str | None:
    try:
        _compiled(schema, linear)
    except (ValueError, jsonschema_rs.ReferencingError) as fault:
        return excerpt(str(fault).splitlines()[0], 200)
    return None


def first_violation(schema: Any, value: Any) -> Violation | None:
    if _is_tame(text := dumps(schema)):
        return _violation(text, value)
    try:
        command = [sys.executable, "-P", "-m", __name__]
        found = loads(
            subprocess.run(
                command, input=dumps([schema, value]), capture_output=True, timeout=APART_SECONDS, check=True
            ).stdout
        )
    except subprocess.SubprocessError:
        return (), f"it could not be checked within {APART_SECONDS} s; simplify the schema's references"
    return found and (tuple(found[0]), found[1])


def _violation(schema: bytes, value: Any) -> Violation | None:
    try:
        _compiled(schema, True).validate(value)
    except jsonschema_rs.ValidationError as violation:
        path = tuple(violation.instance_path)
        return path, f"at {dotted(path)}, {excerpt(violation.message, 160)}"
    return None


@lru_cache(maxsize=128)
def _compiled(schema: bytes, linear: bool) -> Any:
    options = jsonschema_rs.RegexOptions() if linear else jsonschema_rs.FancyRegexOptions()
    return jsonschema_rs.validator_for(loads(schema), offline=True, pattern_options=options, validate_formats=True)


@lru_cache(maxsize=64)
def _is_tame(text: bytes) -> bool:
    root, sizes = loads(text), dict[str, float]()

    def size(node: Any) -> float:
        if isinstance(node, list):
            return 1 + sum(map(size, node))
        if not isinstance(node, dict):
            return 1
        if node.keys() & {"$dynamicRef", "$recursiveRef"} or (node is not root and "$id" in node):
            return math.inf
        inner = sum(
            size(child) for name, child in node.items() if name not in ("$defs", "definitions") or node is not root
        )
        total = 1 + inner + (target(node["$ref"]) if isinstance(node.get("$ref"), str) else 0)
        # These go over their siblings a second time.
        return total * (3 if node.keys() & {"unevaluatedProperties", "unevaluatedItems"} else 1)

    def target(reference: str) -> float:
        if reference not in sizes:
            # It stays infinite if the reference leads back to itself.
            sizes[reference], node = math.inf, root
            for step in reference.removeprefix("#/").split("/"):
                node = node[step]
            sizes[reference] = size(node)
        return sizes[reference]

    try:
        return size(root) <= MOST_NODES
    except (LookupError, TypeError, RecursionError):
        return False


if __name__ == "__main__":
    given, checked = loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(dumps(_violation(dumps(given), checked)))
