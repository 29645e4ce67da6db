"""Token probabilities, laid over the text that they belong to.

Engines mangle the text of tokens that are part of a character, each in its own way, so the candidate's content
is the only source of text. Tokens are grouped until they spell whole characters, then matched against it.
"""

import codecs
import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from planner.values import Json, dumps
from runs.collector.text import storable

LOST = "\ufffd"
ESCAPED_BYTES = re.compile(r"(?:bytes:)?(?:\\x[0-9a-fA-F]{2}|[ -~])*\\x[89a-fA-F][0-9a-fA-F].*")
# How far past a lost entry the next one is looked for, and how many may trail the text (end token, stop string).
LONGEST_GAP = 2000
MOST_TRAILING = 32
Alternative = tuple[str, float | None]


class Token(NamedTuple):
    text: str
    data: bytes
    logprob: float | None
    # Most likely first.
    alternatives: list[Alternative]


class Piece(NamedTuple):
    """A stretch of the text. Without tokens it is a gap that the engine did not score."""

    text: str
    # Of all its tokens together.
    logprob: float | None = None
    tokens: int = 0
    # The alternatives are those of its first token, and this is the chosen one's place among them, or -1.
    chosen: int = -1
    alternatives: list[Alternative] = []


@dataclass
class Scores:
    pieces: list[Piece]
    aligned: bool
    # Entries before the answer, which are the reasoning's.
    skipped: int
    # The engine left out entries for parts of characters.
    thinned: bool = False

    @property
    def coverage(self) -> float:
        covered = sum(len(piece.text) for piece in self.pieces if piece.logprob is not None)
        return covered / (sum(len(piece.text) for piece in self.pieces) or 1)

    @property
    def mean(self) -> float | None:
        scored = [piece for piece in self.pieces if piece.logprob is not None]
        total = sum(piece.tokens for piece in scored)
        return math.fsum(piece.logprob or 0 for piece in scored) / total if total else None

    @property
    def span(self) -> str:
        """What the mean is a mean of. Empty where it is incomplete, and so not to be ranked on."""
        if self.thinned or self.coverage < 1:
            return ""
        return "answer" if self.aligned else "unaligned"

    def head(self) -> bytes:
        """JSON of all but the alternatives, which are twenty times the size and needed only one at a time."""
        figures = {name: getattr(self, name) for name in ("aligned", "skipped", "thinned", "coverage", "mean")}
        return dumps(figures | {"pieces": [(*piece[:4], _rival(piece)) for piece in self.pieces]})

    def alternatives(self) -> bytes:
        """A line of JSON for each piece."""
        lists = ([(text, logprob and round(logprob, 3)) for text, logprob in one.alternatives] for one in self.pieces)
        return b"\n".join(map(dumps, lists))


def _rival(piece: Piece) -> float | None:
    """The logprob of the likeliest token that was not chosen."""
    return next((logprob for at, (_, logprob) in enumerate(piece.alternatives) if at != piece.chosen), None)


def read(entry: Json) -> Token:
    listed = entry.get("top_logprobs")
    alternatives = [
        (_text(other), _logprob(other.get("logprob")))
        for other in (listed if isinstance(listed, list) else ())
        if isinstance(other, dict)
    ]
    alternatives.sort(key=lambda other: math.inf if other[1] is None else -other[1])
    text = _text(entry)
    return Token(text, _data(entry, text), _logprob(entry.get("logprob")), alternatives)


def align(tokens: list[Token], text: str, has_reasoning: bool) -> Scores:
    groups = list(_grouped(tokens))
    start = _answer_start(groups, text) if has_reasoning else 0
    if (pieces := _matched(groups[start:], text)) is not None:
        return Scores(pieces, True, sum(len(members) for _, members in groups[:start]))
    return Scores([_piece(token.text, [token]) for token in tokens], False, 0)


def _logprob(value: object) -> float | None:
    """-9999, null and the infinities are placeholders, never scores."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not -9999 < value < 0.001:
        return None
    return round(min(value, 0.0), 5)


def _text(entry: Json) -> str:
    text = entry.get("token")
    if isinstance(text, str) and text.isascii() and text and "\0" not in text:
        return text
    # The bytes know better where the text is in a tokenizer's own alphabet, or is empty for part of a character.
    text = storable(text) if isinstance(text, str) else ""
    return storable(_data(entry, text).decode(errors="replace"))


def _data(entry: Json, text: str) -> bytes:
    if isinstance(listed := entry.get("bytes"), list):
        with suppress(TypeError, ValueError):
            return bytes(listed)
    if "\\x" in text and ESCAPED_BYTES.fullmatch(text):
        return re.sub(
            rb"\\x([0-9a-fA-F]{2})", lambda hexed: bytes([int(hexed[1], 16)]), text.removeprefix("bytes:").encode()
        )
    return text.encode()


Group = tuple[str, list[Token]]


def _grouped(tokens: list[Token]) -> Iterator[Group]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text, members = "", []
    for position, token in enumerate(tokens):
        text += decoder.decode(token.data)
        members.append(token)
        following = tokens[position + 1].data if position + 1 < len(tokens) else b""
        # Pieces whose bytes were lost cannot be told apart, so a run of them stays together.
        if text and not decoder.getstate()[0] and not (text.endswith(LOST) and following.startswith(LOST.encode())):
            yield storable(text), members
            text, members = "", []
    if members:
        yield storable(text + decoder.decode(b"", final=True)), members


def _answer_start(groups: list[Group], text: str) -> int:
    """The first group of the answer, where the entries may begin with the reasoning."""
    joined = "".join(spelled for spelled, _ in groups)
    at = joined.rfind(text.strip()) if text.strip() else -1
    if at < 0:
        at = joined.find("</think>") + len("</think>") if "</think>" in joined else 0
    return bisect_right(list(accumulate(len(spelled) for spelled, _ in groups)), at)


def _matched(groups: list[Group], text: str) -> list[Piece] | None:
    pieces: list[Piece] = []
    at = 0
    for position, (spelled, members) in enumerate(groups):
        if at == len(text):
            return pieces if pieces and len(groups) - position <= MOST_TRAILING else None
        if not at and not text[0].isspace() and not (spelled := spelled.lstrip()):
            continue
        following = groups[position + 1][0] if position + 1 < len(groups) else ""
        if not (span := _span(spelled, following, text, at)):
            if pieces and position == len(groups) - 1:
                break
            return None
        if span[0] > at:
            pieces.append(Piece(text[at : span[0]]))
        pieces.append(_piece(text[span[0] : span[1]], members))
        at = span[1]
    return [*pieces, Piece(text[at:])] if at < len(text) else pieces


def _span(spelled: str, following: str, text: str, at: int) -> tuple[int, int] | None:
    if LOST in spelled:
        pattern = "[^\0-\x7f]+?".join(map(re.escape, re.split(f"{LOST}+", spelled)))
        # A lost stretch ends where the next readable text begins, or else with its last non-ASCII character.
        anchor = following.partition(LOST)[0]
        for ending in [f"(?={re.escape(anchor)})"] * bool(anchor) + ["(?![^\0-\x7f])"]:
            if match := re.compile(pattern + ending).match(text, at, at + LONGEST_GAP):
                return match.span()
        return None
    if text.startswith(spelled, at):
        return at, at + len(spelled)
    # A stop string can cut the last token short.
    if len(text) - at < len(spelled) and spelled.startswith(text[at:]):
        return at, len(text)
    found = text.find(spelled, at, at + LONGEST_GAP)
    return (found, found + len(spelled)) if found >= 0 else None


def _piece(text: str, members: list[Token]) -> Piece:
    first = members[0]
    logprobs = [token.logprob for token in members if token.logprob is not None]
    alike = [
        position
        for position, (other, logprob) in enumerate(first.alternatives)
        if (other == first.text and LOST not in other) or (logprob == first.logprob and LOST in other)
    ]
    exact = [position for position in alike if first.alternatives[position][1] == first.logprob]
    total = round(sum(logprobs), 5) if len(logprobs) == len(members) else None
    return Piece(text, total, len(members), next(iter(exact + (alike if first.text else [])), -1), first.alternatives)
