"""What differs between two candidates: by field if both are JSON, otherwise by word."""

import json
import re
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from planner.selection.entry import UNSPACED, Entry
from planner.selection.json_text import dotted, leaves

# Each word takes the space after it along, so that spaces do not match across unrelated words.
PIECE = re.compile(rf"(?:[{UNSPACED}]|[^\W{UNSPACED}]+|\S)\s*|\s+")
# Comparing takes time and memory as the product of the lengths.
MOST_PIECES = 40_000


@dataclass(frozen=True)
class Stretch:
    changed: bool
    text: str


@dataclass(frozen=True)
class FieldDiff:
    path: str
    # None where the field is absent.
    left: str | None
    right: str | None


def by_field(left: Entry, right: Entry) -> list[FieldDiff] | None:
    if left.structure is None or right.structure is None:
        return None
    ours, theirs = (
        {path: json.dumps(value, ensure_ascii=False) for path, value in leaves(one.structure)} for one in (left, right)
    )
    return [FieldDiff(dotted(path), ours.get(path), theirs.get(path)) for path in ours | theirs]


def by_word(left: str, right: str) -> tuple[list[Stretch], list[Stretch]]:
    sides = [PIECE.findall(text) for text in (left, right)]
    if max(map(len, sides)) > MOST_PIECES:
        sides = [text.splitlines(keepends=True) for text in (left, right)]
        sides = [[*lines[:MOST_PIECES], "".join(lines[MOST_PIECES:])] for lines in sides]
    before, after = sides
    stretches: tuple[list[Stretch], list[Stretch]] = [], []
    for tag, start, end, other_start, other_end in Indel.opcodes(
        *([piece.strip() for piece in side] for side in sides)
    ).as_list():
        for side, text in zip(
            stretches, ("".join(before[start:end]), "".join(after[other_start:other_end])), strict=True
        ):
            if text and side and side[-1].changed == (tag != "equal"):
                side[-1] = Stretch(side[-1].changed, side[-1].text + text)
            elif text:
                side.append(Stretch(tag != "equal", text))
    return stretches
