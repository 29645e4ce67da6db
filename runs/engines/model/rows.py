"""One row of a generation: its text as it grows, and why it ended."""

from typing import Any

from planner.values import Json

# Decoding a token needs its neighbours: spaces and bytes of one character are spread over several.
CONTEXT = 4
# No character is this many tokens long, so the bytes must be broken for good.
MOST_PENDING = 8


class Row:
    def __init__(self, index: int, tokenizer: Any, prompt: list[int], end_tokens: list[int], request: Json) -> None:
        self.index, self.tokenizer, self.end_tokens = index, tokenizer, end_tokens
        self.cap: int = request["generate"]["max_new_tokens"]
        self.stops: list[str] = request.get("stop", [])
        self.tokens: list[int] = []
        self.finish_reason: str | None = None
        # Only a started answer goes on from the prompt's last word; a fresh one drops its leading space.
        self._context = prompt[-CONTEXT:] if request.get("prefill") else []
        self._pending: list[int] = []
        self._withheld = ""

    def spell(self, tokens: list[int]) -> list[str]:
        """What each token would add to the text if it came next."""
        known = len(self._decode([self._context])[0])
        spelled = self._decode([[*self._context, *self._pending, token] for token in tokens])
        return [
            self.tokenizer.decode([token]) if token in self.end_tokens else text[known:]
            for token, text in zip(tokens, spelled, strict=True)
        ]

    def add(self, token: int) -> tuple[str, str]:
        """Returns the token's own text, and the text that can be shown now."""
        self.tokens.append(token)
        if token in self.end_tokens:
            self.finish_reason = "stop"
            return self.spell([token])[0], self._release(self._flush())
        (text,) = self.spell([token])
        self._pending.append(token)
        if len(self.tokens) == self.cap:
            self.finish_reason = "length"
        elif text.endswith("\ufffd") and len(self._pending) < MOST_PENDING:
            return "", ""
        self._context, self._pending = [*self._context[-CONTEXT:], *self._pending], []
        return text, self._release(text)

    def _flush(self) -> str:
        before, after = self._decode([self._context, self._context + self._pending])
        return after[len(before) :]

    def _release(self, text: str) -> str:
        text = self._withheld + text
        if found := [at for stop in self.stops if (at := text.find(stop)) >= 0]:
            self.finish_reason = "stop"
            return text[: min(found)]
        # What may be the start of a stop string waits for the next token.
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self.stops))
        shown = len(text) if self.finish_reason else next(starts, len(text))
        self._withheld = text[shown:]
        return text[:shown]

    def _decode(self, rows: list[list[int]]) -> list[str]:
        return [
            self.tokenizer.decode(row, skip_special_tokens=True, clean_up_tokenization_spaces=False) for row in rows
        ]
