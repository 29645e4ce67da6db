"""Users' JSON Schemas, compiled so that they can reach neither a file nor the network."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from planner.problems import Problem, error
from planner.selection.json_text import Path, dotted, leaves
from planner.values import dumps, excerpt, loads


def schema_problems(schema: Any, field: str) -> Iterator[Problem]:
    for path, value in leaves(schema):
        if path and path[-1] in ("$ref", "$dynamicRef") and isinstance(value, str) and not value.startswith("#"):
            message = (
                f"The schema refers to “{excerpt(value)}”. Only references within it, starting with #, are allowed."
            )
            yield error("schema-external-reference", field, message)
            return
    try:
        _compiled(dumps(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as fault:
        yield error(
            "schema-invalid", field, f"This is not a usable JSON Schema: {excerpt(str(fault).splitlines()[0], 200)}"
        )


def first_violation(schema: Any, value: Any) -> tuple[Path, str] | None:
    try:
        _compiled(dumps(schema)).validate(value)
    except jsonschema_rs.ValidationError as violation:
        path = tuple(violation.instance_path)
        return path, f"at {dotted(path)}, {excerpt(violation.message, 160)}"
    return None


@lru_cache(maxsize=64)
def _compiled(schema: bytes) -> Any:
    # RegexOptions picks the engine that matches in linear time.
    options = jsonschema_rs.RegexOptions()
    return jsonschema_rs.validator_for(loads(schema), offline=True, pattern_options=options, validate_formats=True)
