"""The most typical candidate: the one that has most in common with the others."""

from collections import Counter
from fractions import Fraction
from functools import cached_property
from itertools import combinations, pairwise

from planner.selection.entry import Entry, canonical, words
from planner.selection.json_text import Path, leaves
from planner.selection.rankers.base import Context, Score

Bag = set[object]


class Consensus:
    caveat = "Consensus finds the most typical answer, which need not be the right one."

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        if len(entries) == 1:
            return [Score(1, "has no other to be compared with")]
        votes = Counter(entry.answer for entry in entries)
        # Of entries with one answer, always the same one stands for them, whatever the order.
        shapes = {entry.answer: Shape(entry) for entry in sorted(entries, key=lambda entry: entry.digest)}
        shared = {answer: Fraction(count - 1) for answer, count in votes.items()}
        for one, other in combinations(shapes, 2):
            shapes[one].entry.require_time()
            likeness = shapes[one].likeness(shapes[other])
            shared[one] += likeness * votes[other]
            shared[other] += likeness * votes[one]
        scores = []
        for entry in entries:
            mean = shared[entry.answer] / (len(entries) - 1)
            phrase = f"agrees {float(mean):.1%} with the others"
            if votes[entry.answer] > 1:
                phrase = f"is one of {votes[entry.answer]} with the same answer, and {phrase}"
            scores.append(Score(mean, phrase))
        return scores


class Shape:
    """An answer prepared for comparing: by field if it is JSON, otherwise by word."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @cached_property
    def bag(self) -> Bag:
        return _bag(self.entry.text)

    @cached_property
    def fields(self) -> dict[Path, Bag]:
        return {
            path: _bag(value) if isinstance(value, str) else {(canonical(_whole(value)), 0)}
            for path, value in leaves(self.entry.structure)
        }

    def likeness(self, other: "Shape") -> Fraction:
        if self.entry.structure is None or other.entry.structure is None:
            return _overlap(self.bag, other.bag)
        ours, theirs = self.fields, other.fields
        common = sum(_overlap(ours[path], theirs[path]) for path in ours.keys() & theirs.keys())
        return Fraction(common) / len(ours.keys() | theirs.keys())


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _bag(text: str) -> Bag:
    """Words and neighbouring pairs, so that order counts while comparing stays linear."""
    found = words(text) or [text.strip()]
    counts: Counter[object] = Counter([*found, *pairwise(found)])
    # Numbering the repeats turns the bag into a set, which intersects at C speed.
    return {*counts, *((item, repeat) for item, count in counts.items() if count > 1 for repeat in range(1, count))}


def _overlap(one: Bag, other: Bag) -> Fraction:
    return Fraction(2 * len(one & other), len(one) + len(other))
