"""The kinds of input on the form, each able to read what was typed and to show a value."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

from planner.values import Value, When, pretty

ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


@dataclass(frozen=True)
class Kind:
    widget: str
    # Never given empty text. It may raise ValueError with a sentence for the person.
    read: Callable[[str], Any]
    show: Callable[[Any], str] = str


def _whole(text: str) -> int | str:
    plain = text.strip()
    return int(re.sub("[, _]", "", plain)) if re.fullmatch(r"-?(\d{1,30}|\d{1,3}([, _]\d{3}){1,9})", plain) else text


def _number(text: str) -> float | str:
    try:
        return float(text) if math.isfinite(float(text)) else text
    except ValueError:
        return text


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as fault:
        raise ValueError(
            f"This is not JSON: {fault.msg.lower()} (line {fault.lineno}, column {fault.colno})."
        ) from None
    except (RecursionError, ValueError):
        raise ValueError("This JSON is nested too deeply, or holds too long a number.") from None


def _unescaped(line: str) -> str:
    meant = {written: character for character, written in ESCAPES.items()}
    return re.sub(r"\\[\\nrt]", lambda escape: meant[escape[0]], line)


TEXT = Kind("text", str)
PROSE = Kind("textarea", str)
WHOLE = Kind("number", _whole)
NUMBER = Kind("number", _number, lambda value: str(value).removesuffix(".0"))
SWITCH = Kind("checkbox", lambda text: text == "true", lambda value: "true" if value else "false")
JSON = Kind("code", _json, pretty)
NAME_OR_JSON = Kind(
    "text",
    lambda text: _json(text) if text.lstrip().startswith("{") else text.strip(),
    lambda value: value if isinstance(value, str) else json.dumps(value),
)
LINES = Kind("textarea", lambda text: [line.strip() for line in text.split("\n") if line.strip()], "\n".join)
# Spaces matter in a stop string, and a line break is a common one.
ESCAPED_LINES = Kind(
    "textarea",
    lambda text: [_unescaped(line) for line in text.split("\n") if line],
    lambda lines: "\n".join(line.translate(str.maketrans(ESCAPES)) for line in lines),
)


@dataclass(frozen=True)
class Setting:
    """One field of a check, as the form shows it."""

    name: str
    label: str
    kind: Kind
    example: str
    choices: tuple[str, ...]
    # "name=value" of the setting that this one depends on.
    when: str


def settings_of(model: type[Value]) -> list[Setting]:
    """Read off the class, so that a new check needs no template."""
    found = []
    for name, field in sorted(model.model_fields.items(), key=lambda named: not named[1].is_required()):
        shape: Any = field.annotation
        if isinstance(shape, UnionType):
            shape = next(option for option in get_args(shape) if option is not NoneType)
        choices = get_args(shape) if get_origin(shape) is Literal else ()
        kind = {int: WHOLE, float: NUMBER, bool: SWITCH, dict: JSON, list: LINES}.get(get_origin(shape) or shape, TEXT)
        when = next((note.condition for note in field.metadata if isinstance(note, When)), "")
        if name != "type":
            found.append(
                Setting(field.alias or name, field.title or name, kind, field.description or "", choices, when)
            )
    return found
