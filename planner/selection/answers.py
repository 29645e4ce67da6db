"""Taking the short answer out of a text, and deciding when two are the same."""

import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import Field

from planner.problems import Problem, error
from planner.selection.entry import Entry, canonical
from planner.selection.json_text import Span, parse
from planner.selection.patterns import compiled, pattern_problems
from planner.values import Value, When

DIGITS = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+"
MINUS = r"(?<![0-9A-Za-z)])[-−](?:\\?[$€£¥])?"
# With any whole number before it, as in 2\frac{1}{2}.
LATEX_FRACTION = re.compile(r"(?:(?<![0-9.,^_])([0-9]{1,30}) ?)?\\[dt]?frac\{(-?[0-9]{1,30})\}\{([0-9]{1,30})\}")
DECIMAL = rf"(?<![0-9])(?:{DIGITS})(?:[eE][-+]?[0-9]{{1,3}}(?![0-9]))?(?:/[0-9]+)?"
PLAIN_NUMBER = re.compile(rf"(?:{MINUS})?{DECIMAL}")
NUMBER = re.compile(rf"(?:{MINUS})?(?:{LATEX_FRACTION.pattern}|{DECIMAL})")
LATEX_TEXT = re.compile(r"\\(?:text|mathrm|textbf)\{([^{}]*)\}")


class Extraction(Value):
    extract: Literal["text", "json-field", "pattern", "last-number", "boxed"] = Field("text", title="Answer is")
    field: Annotated[str | None, When("extract=json-field")] = Field(
        None, title="JSON field", description="ticket.priority"
    )
    pattern: Annotated[str | None, When("extract=pattern")] = Field(None, title="Pattern", description="Answer: (.+)")

    def extraction_problems(self, path: str) -> Iterator[Problem]:
        if self.extract == "json-field" and not self.field:
            yield error("field-required", f"{path}.field", "Name the JSON field that holds the answer.")
        if self.extract == "pattern" and not self.pattern:
            yield error("field-required", f"{path}.pattern", "Give the pattern that finds the answer.")
        elif self.extract == "pattern" and self.pattern:
            yield from pattern_problems(self.pattern, f"{path}.pattern")

    @property
    def sought(self) -> str:
        return {
            "text": "text",
            "json-field": f"JSON field “{self.field}”",
            "pattern": "match for the pattern",
            "last-number": "number",
            "boxed": r"\boxed{} answer",
        }[self.extract]

    def find(self, entry: Entry) -> tuple[str, Span] | None:
        """The answer and where it stands. Of several, the last is the model's final word."""
        text = entry.text
        span: Span | None = (0, len(text))
        if self.extract == "json-field":
            return _json_field(entry, self.field or "")
        if self.extract == "boxed":
            span = _last_box(text)
        elif self.extract != "text":
            finder: Any = NUMBER if self.extract == "last-number" else compiled(self.pattern or "")
            span = None
            # Each match is found in linear time, but there may be as many as there are characters.
            for match in finder.finditer(text):
                entry.require_time()
                span = match.span(1 if finder is not NUMBER and finder.groups else 0)
        return (found, span) if span and (found := text[span[0] : span[1]].strip()) else None


def normal(answer: str) -> str:
    """One spelling for each answer, so that 1,000, $1000.0 and 1e3 agree, as do "High." and high."""
    if isinstance((value := parse(answer).value), dict | list):
        return canonical(value)
    plain = re.sub(r"\\([$%])", r"\1", LATEX_TEXT.sub(r"\1", answer.casefold())).replace("{,}", ",")
    plain = LATEX_FRACTION.sub(_as_one_fraction, " ".join(plain.split()))
    plain = plain.lstrip("\"'*` ").rstrip("\"'*`.。! ") or plain
    unit = "%" if plain.endswith("%") else ""
    number = plain.removesuffix(unit).removeprefix("+").strip("$€£¥ ")
    if len(number) < 100 and PLAIN_NUMBER.fullmatch(number):
        top, _, bottom = re.sub("[,$€£¥]", "", number).replace("−", "-").partition("/")
        if int(bottom or 1):
            return f"{Fraction(Decimal(top)) / int(bottom or 1)}{unit}"
    return plain


def _as_one_fraction(parts: re.Match[str]) -> str:
    whole, top, bottom = (int(part or 0) for part in parts.groups())
    # Straight after the digits of a power or a decimal, it must not read as more of them.
    gap = " " if parts.string[parts.start() - 1 : parts.start()].isdigit() else ""
    return f"{gap}{whole * bottom + top}/{bottom}"


def _json_field(entry: Entry, field: str) -> tuple[str, Span] | None:
    for path, span in entry.json.spans().items():
        if ".".join(map(str, path)) == field.removeprefix("$."):
            source = entry.text[span[0] : span[1]]
            value = parse(source).value
            return None if value is None else (value if isinstance(value, str) else source, span)
    return None


def _last_box(text: str) -> Span | None:
    start = text.rfind("\\boxed{") + len("\\boxed{")
    depth = 1
    for brace in re.finditer("[{}]", text[start:]) if "\\boxed{" in text else ():
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return start, start + brace.start()
    return None
