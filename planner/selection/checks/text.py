"""Checks on the words of a text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from planner.problems import Problem, error
from planner.selection.answers import Extraction, normal
from planner.selection.checks.base import Check, Finding, failed_at
from planner.selection.entry import UNSPACED, Entry
from planner.selection.json_text import leaves
from planner.selection.patterns import compiled, pattern_problems
from planner.values import Json, excerpt, listing, plural

LETTER = rf"[^\W{UNSPACED}]"
IS_LETTER = re.compile(LETTER).match
# For length, "don't" and "3.5" are one word each.
SPACED_WORD = re.compile(rf"[{UNSPACED}]|{LETTER}[^\s{UNSPACED}]*")


class Phrases(Check):
    phrases: list[Annotated[str, Field(pattern=r"\S", max_length=1000)]] = Field(
        min_length=1, max_length=5000, title="Phrases, one a line"
    )
    match_case: bool = Field(False, title="Match case")
    whole_words: bool = Field(False, title="Whole words only")

    def search(self, phrase: str, text: str) -> re.Match[str] | None:
        edges = phrase.strip()[0], phrase.strip()[-1]
        for match in _pattern(phrase, self.match_case).finditer(text):
            beside = text[max(match.start() - 1, 0) : match.start()], text[match.end() : match.end() + 1]
            # Only letters of a spaced script run on into a longer word.
            if not (
                self.whole_words
                and any(IS_LETTER(edge) and IS_LETTER(other) for edge, other in zip(edges, beside, strict=True))
            ):
                return match
        return None


@lru_cache(maxsize=20_000)
def _pattern(phrase: str, match_case: bool) -> re.Pattern[str]:
    # A line break or a curly apostrophe must not hide a phrase.
    words = (re.sub("['’]", "['’]", re.escape(word)) for word in phrase.split())
    return re.compile(r"\s+".join(words), 0 if match_case else re.IGNORECASE)


class Contains(Phrases):
    label = "Contain phrases"
    type: Literal["contains"] = "contains"
    any_one: bool = Field(False, title="Any one is enough")

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        found = [phrase for phrase in self.phrases if self.search(phrase, entry.text)]
        lacking = list(dict.fromkeys(self.phrases).keys() - set(found))
        if found and (self.any_one or not lacking):
            return Finding(True, f"contains {_quoted(found)}")
        return Finding(False, f"lacks {_quoted(sorted(lacking))}")


class Avoids(Phrases):
    label = "Avoid phrases"
    type: Literal["avoids"] = "avoids"

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        # As a blocklist it must also see tool arguments, and through JSON's escapes.
        decoded = "\0".join(f"{' '.join(map(str, path))}\0{value}" for path, value in leaves(entry.structure or ""))
        for phrase in self.phrases:
            if match := self.search(phrase, entry.text):
                return failed_at(entry.text, match.span(), f"says {_quoted([phrase])}")
            if self.search(phrase, decoded):
                return Finding(False, f"says {_quoted([phrase])} in {'a tool call' if entry.calls else 'escaped JSON'}")
        return Finding(True, f"avoids {_quoted(self.phrases)}")


class Regex(Check):
    label = "Match a regular expression"
    type: Literal["regex"] = "regex"
    pattern: str = Field(min_length=1, max_length=5000, title="Pattern", description=r"(?i)^answer: \d+")
    negate: bool = Field(False, title="Must not match")

    def problems(self, path: str, tools: list[Json]) -> Iterator[Problem]:
        return pattern_problems(self.pattern, f"{path}.pattern")

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        shown = f"/{excerpt(self.pattern, 40)}/"
        match = compiled(self.pattern).search(entry.text)
        if match and self.negate:
            return failed_at(entry.text, match.span(), f"matches {shown}")
        return Finding(bool(match) != self.negate, f"matches {shown}" if match else f"does not match {shown}")


class Length(Check):
    label = "Keep to a length"
    type: Literal["length"] = "length"
    min: int | None = Field(None, ge=0, title="At least")
    max: int | None = Field(None, ge=0, title="At most")
    unit: Literal["words", "characters"] = Field("words", title="Unit")

    def problems(self, path: str, tools: list[Json]) -> Iterator[Problem]:
        if self.min is None and self.max is None:
            yield error("field-required", f"{path}.max", "Give a least length, a greatest, or both.")
        elif self.max is not None and (self.min or 0) > self.max:
            yield error("value-out-of-range", f"{path}.max", "The greatest length is below the least.")

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        text = entry.text
        if self.unit == "words":
            starts: range | list[int] = [word.start() for word in SPACED_WORD.finditer(text)]
        else:
            starts = range(len(text) - len(text.lstrip()), len(text.rstrip()))
        size = plural(len(starts), self.unit.removesuffix("s"))
        if self.max is not None and len(starts) > self.max:
            return failed_at(text, (starts[self.max], len(text)), f"{size}, over {self.max:,}")
        if len(starts) < (self.min or 0):
            return Finding(False, f"{size}, under {self.min:,}")
        return Finding(True, size)


class Equals(Check, Extraction):
    label = "Equal an expected answer"
    type: Literal["equals"] = "equals"
    expected: str = Field(min_length=1, title="Expected answer")

    def problems(self, path: str, tools: list[Json]) -> Iterator[Problem]:
        return self.extraction_problems(path)

    def inspect(self, entry: Entry, tools: list[Json]) -> Finding:
        if not (found := self.find(entry)):
            return Finding(False, f"has no {self.sought}")
        answer, span = found
        if normal(answer) == normal(self.expected):
            return Finding(True, f"equals {_quoted([self.expected])}")
        return failed_at(entry.text, span, f"answers {_quoted([answer])}, not {_quoted([self.expected])}")


def _quoted(phrases: list[str]) -> str:
    shown = [f"“{excerpt(phrase, 40)}”" for phrase in phrases[:3]]
    return listing(shown + ([f"{len(phrases) - 3:,} more"] if len(phrases) > 3 else []))
