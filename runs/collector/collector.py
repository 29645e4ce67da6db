"""One request's events in, its candidates out. Where a reply cannot be read with certainty it is kept and barred."""

import json
from dataclasses import dataclass, field
from functools import cached_property

from planner.contracts.failures import Failure
from planner.route import Usage
from planner.values import Json, excerpt, loads, plural
from runs.collector import usage
from runs.collector.slot import Drawn, Slot, objects, unfinished_call
from runs.collector.text import Masker, storable, strict

MIXED = "It may hold several candidates' text. The server did not number them properly; use repeated requests."
UNATTRIBUTABLE = "Its ending is unknown. The server put the finish reasons under one index; use repeated requests."
DAMAGED = "Part of its text may be missing. One event of the stream was not JSON."
EMPTY = Failure("broken", "empty", "The server's response was empty. Check its logs.")
CUT_SHORT = Failure("broken", "dropped", "The reply stopped before its end. Check the server and the network.")


@dataclass(frozen=True)
class Expected:
    n: int
    cap: int
    usage_per_choice: bool = False
    opens_thinking: bool = False
    # From our own model process, whose `lineup` fields can be believed.
    local: bool = False

    @cached_property
    def most_characters(self) -> int:
        """For one candidate. Far above any honest cap's worth, and a bound on a server that ignores it."""
        return 64 * 1024 + 16 * self.cap


@dataclass
class Reply:
    # None when the request was answered.
    failure: Failure | None
    drawn: list[Drawn]
    returned_usage: Json | None = None
    usage: Usage | None = None
    # Choices that arrived, surplus ones included.
    choices: int = 0
    identities_sound: bool = True
    request_id: str = ""
    engine: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Collector:
    def __init__(self, expected: Expected, masker: Masker | None = None) -> None:
        self.expected = expected
        self.masker = masker or Masker([])
        self.slots: dict[int, Slot] = {}
        # Set when reading on would be pointless.
        self.overrun: Failure | None = None
        self.done = False
        self._strays: list[Json] = []
        self._stray_text = Slot()
        self._resumed_after_stray = False
        self._reports = usage.Reports()
        self._error: Failure | None = None
        self._damaged: set[int] = set()
        self._streamed = True
        self._first: Json = {}

    def feed(self, event: object, whole: bool = False) -> bool:
        """Take one chunk, or a whole reply. Returns whether it was progress, which a heartbeat is not."""
        self._streamed = not whole
        if not isinstance(event, dict):
            return False
        report = event.get("usage")
        # Every chunk repeats these, but for vLLM's version, which comes with the usage.
        if report or "id" not in self._first:
            for name in ("id", "request_id", "model", "system_fingerprint", *["lineup"] * self.expected.local):
                if name not in self._first and event.get(name):
                    self._first[name] = event[name]
        if event.get("error") or event.get("object") == "error":
            self.fail(event)
        choices = objects(event.get("choices"))
        with_text = False
        for choice in choices:
            with_text |= self._take(choice, whole, len(choices) == 1)
        if report and isinstance(report, dict):
            self._reports.add(report, with_choice=bool(choices), with_text=with_text and not whole)
        elif with_text:
            self._reports.outdated = True
        return with_text or any(choice.get("finish_reason") for choice in choices)

    def fail(self, body: object) -> None:
        said = excerpt(self.masker.error(error_message(body)), 400)
        sentence = f"The server reported an error after accepting the request. It said: “{said}”"
        self._error = self._error or Failure("broken", "error", sentence)

    def damaged(self) -> None:
        """An event could not be read, so any choice still running may have lost text."""
        self._damaged |= {i for i in range(self.expected.n) if i not in self.slots or not self.slots[i].endings}

    def fresh(self) -> list[tuple[int, str, str]]:
        """The text that has arrived since the last call: choice, field, text."""
        return [
            (index, name, text)
            for index, slot in self.slots.items()
            for name, strand in (("reasoning", slot.reasoning), ("content", slot.content))
            if (text := strand.fresh(self.masker))
        ]

    def _take(self, choice: Json, whole: bool, alone: bool) -> bool:
        index = choice.get("index")
        if self.expected.n == 1 and alone and (index is None or whole):
            index = 0
        if type(index) is not int or not 0 <= index < self.expected.n:
            slot = self._stray_text
            self._strays.append(choice)
        elif whole and index in self.slots:
            self.slots[index].duplicated = True
            self._strays.append(choice)
            return False
        else:
            slot = self.slots.get(index) or self.slots.setdefault(index, Slot())
        over = slot.size > self.expected.most_characters
        with_text = slot.add(choice, whole)
        self._resumed_after_stray |= with_text and slot is not self._stray_text and bool(self._strays)
        if over and with_text and not whole:
            size = f"{self.expected.most_characters:,} characters"
            self.overrun = Failure(
                "broken", "overrun", f"The server ignored the cap and was cut off at {size}. Check the route."
            )
        return with_text

    def close(self, failure: Failure | None = None) -> Reply:
        """`failure` is what the engine saw go wrong, if anything."""
        notes = []
        if self._counts_chunks():
            for choice in self._strays:
                self.slots.setdefault(0, Slot()).add(choice, whole=False)
            self._strays = []
            notes.append("The server numbered its chunks instead of its choice. They were joined in order.")
        ended = bool(self.slots) and all(slot.endings for slot in self.slots.values())
        failure = self._error if self._error and not (failure and failure.outcome == "cancelled") else failure
        if not failure and not self.slots and not self._strays:
            failure = EMPTY
        elif not failure and self._streamed and not self.done and not ended:
            failure = CUT_SHORT

        drawn = [self._drawn(index, failure) for index in range(self.expected.n)]
        sound = self._bar_the_uncertain(drawn)
        surplus = len({repr(choice.get("index")) for choice in self._strays} if self._streamed else self._strays)
        if surplus:
            notes.append(f"{plural(surplus, 'choice')} had a repeated, absent or surplus index. See the raw reply.")
        seen = usage.Seen(
            choices=len(self.slots) + surplus,
            with_text=sum(bool(slot.size) for slot in self.slots.values()),
            at_cap=sum(one.finish_reason == "length" for one in drawn),
            cap=self.expected.cap,
            streamed=self._streamed,
            whole=self._usage_is_final(failure, ended),
        )
        believed, remark = usage.believed(self._reports, seen, self.expected.usage_per_choice)
        if remark and (self.slots or self._reports.last):
            notes.append(remark)
        self._hold_against_usage(drawn, believed, seen.choices)

        local = self._first.get("lineup")
        engine = {"model": self._first.get("model"), "version": self._first.get("system_fingerprint")}
        engine |= local if isinstance(local, dict) else {}
        return Reply(
            failure,
            drawn,
            loads(self.masker.output(json.dumps(strict(self._reports.last)))),
            believed,
            seen.choices,
            sound,
            self._label(self._first.get("id") or self._first.get("request_id")),
            {self._label(name): self._label(value) for name, value in engine.items() if value},
            notes,
        )

    def _label(self, value: object) -> str:
        return self.masker.output(storable(str(value or "")))[:200]

    def _usage_is_final(self, failure: Failure | None, ended: bool) -> bool:
        if failure in (None, EMPTY):
            return True
        # The model's own process counts what it generated even when it is stopped.
        return "lineup" in self._first or (ended and len(self.slots) == self.expected.n)

    def _counts_chunks(self) -> bool:
        """Whether the strays of a one-choice stream are that choice, under an index that climbs or is just wrong."""
        if self.expected.n > 1 or not self._streamed or not self._strays or self._resumed_after_stray:
            return False
        indices = [choice.get("index") for choice in self._strays]
        if 0 not in self.slots and all(index == indices[0] for index in indices):
            return True
        climbing = all(type(index) is int for index in indices) and indices == sorted(set(indices))  # type: ignore[type-var]
        both_ended = 0 in self.slots and self.slots[0].endings and self._stray_text.size
        return climbing and not both_ended

    def _drawn(self, index: int, failure: Failure | None) -> Drawn:
        slot = self.slots.get(index)
        if slot:
            local = self._first.get("lineup")
            opened = self.expected.opens_thinking or (isinstance(local, dict) and bool(local.get("opens_thinking")))
            drawn = slot.close(self.masker, opened)
            drawn.choice_index = index
            if self.expected.local:
                drawn.output_tokens, drawn.beam_score = slot.local.get("tokens"), slot.local.get("beam_score")
        else:
            count = f"{len(self.slots)} of {self.expected.n}"
            drawn = Drawn("missing", defect=f"It never arrived. The server returned {count} candidates.")
        if failure and not drawn.finish_reason:
            drawn.state, drawn.defect = state_after(failure), failure.sentence
        return drawn

    def _bar_the_uncertain(self, drawn: list[Drawn]) -> bool:
        """Returns whether every choice had an identity of its own."""
        slots, n = self.slots, self.expected.n
        ended_twice = {index for index, slot in slots.items() if len(slot.endings) > 1}
        unended = {index for index, slot in slots.items() if not slot.endings}
        mixed = {index for index, slot in slots.items() if slot.duplicated}
        if self._streamed and n > 1:
            if ended_twice and unended:
                for index in ended_twice | unended:
                    drawn[index].finish_reason = None
                    drawn[index].bar(UNATTRIBUTABLE)
            if len(slots) < n:
                mixed |= {index for index in ended_twice if slots[index].late_text}
            if slots.keys() == {0} and (drawn[0].finish_reason or drawn[0].state == "unended"):
                mixed.add(0)
        # Stray text is a surplus choice only if it has an index and every real one ended without it.
        if self._streamed and self._stray_text.size:
            numbered = all(type(choice.get("index")) is int for choice in self._strays)
            if not (numbered and self._stray_text.endings and len(slots) == n and not unended):
                mixed |= slots.keys()
        for index in self._damaged & slots.keys():
            if drawn[index].state == "finished":
                drawn[index].bar(DAMAGED)
        for index in mixed:
            drawn[index].bar(MIXED)
        return not (mixed or self._strays or (self._streamed and ended_twice and unended))

    def _hold_against_usage(self, drawn: list[Drawn], believed: Usage | None, choices: int) -> None:
        entries = sum(len(slot.tokens) for slot in self.slots.values())
        for one in drawn:
            if believed and choices == 1 and one.choice_index is not None:
                one.output_tokens = believed.output
            if one.state == "finished" and unfinished_call(one, not believed or believed.output >= self.expected.cap):
                one.state, one.defect = "truncated", "Its tool call is incomplete. The arguments are not whole JSON."
            # Engines drop entries for parts of characters. One for each end token may be missing anyway.
            if one.scores and believed and not one.reasoning and not one.content.isascii():
                one.scores.thinned = entries < believed.output - choices


def state_after(failure: Failure) -> str:
    if failure.cause == "filtered":
        return "filtered"
    return failure.outcome if failure.outcome in ("cancelled", "unknown") else "failed"


def error_object(body: object) -> Json:
    """Providers nest the error, flatten it, or give a bare string."""
    if not isinstance(body, dict):
        return {"message": body} if body else {}
    inner = body.get("error") or body.get("detail") or body
    return inner if isinstance(inner, dict) else {"message": inner}


def error_message(body: object) -> str:
    error = error_object(body)
    return storable(str(error.get("message") or error or ""))
