"""The tool calls of one choice, put together from fragments."""

import json
from dataclasses import dataclass, field

from planner.values import Json
from runs.collector.text import Masker, Strand, storable


@dataclass
class Call:
    id: str | None
    name: str = ""
    arguments: Strand = field(default_factory=Strand)


class ToolCalls:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.guessed = False
        self._by_id: dict[str, Call] = {}
        self._by_index: dict[int, Call] = {}

    def add(self, fragment: Json, whole: bool) -> int:
        """Returns how many characters the fragment brought."""
        call = self._call(fragment, whole)
        function = fragment.get("function")
        name, arguments = (function.get("name"), function.get("arguments")) if isinstance(function, dict) else ("", "")
        # Some servers repeat the name on every fragment.
        if isinstance(name, str) and name != call.name:
            call.name += name
        if arguments is not None and not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        call.arguments.add(arguments or "")
        return len(arguments or "") + 1

    def _call(self, fragment: Json, whole: bool) -> Call:
        call_id = fragment["id"] if isinstance(fragment.get("id"), str) and fragment["id"] else None
        index = fragment["index"] if isinstance(fragment.get("index"), int) else None
        if whole:
            call = None
        elif call_id:
            call = self._by_id.get(call_id)
        elif index is not None:
            call = self._by_index.get(index)
        else:
            call = self.calls[-1] if self.calls else None
            self.guessed |= call is not None
        if call is None:
            call = Call(call_id)
            self.calls.append(call)
        if call_id:
            self._by_id[call_id] = call
        if index is not None:
            self._by_index[index] = call
        return call

    def close(self, masker: Masker) -> list[Json]:
        return [
            {
                "id": call.id and masker.output(storable(call.id)),
                "type": "function",
                "function": {
                    "name": masker.output(storable(call.name)),
                    "arguments": masker.output(call.arguments.close()),
                },
            }
            for call in self.calls
        ]
