"""One call of `generate`, told as chunks."""

import threading
from collections.abc import Callable
from typing import Any

import torch
import transformers

from planner.checkpoints import Unusable
from planner.values import Json
from runs.engines.model.loading import Loaded
from runs.engines.model.rows import Row


class Generation:
    def __init__(self, loaded: Loaded, request: Json, emit: Callable[[Json], None], stop: threading.Event) -> None:
        self.loaded, self.request, self.emit, self.stop = loaded, request, emit, stop
        self.settings: Json = request["generate"]
        switch = {"enable_thinking": request["enable_thinking"]} if "enable_thinking" in request else {}
        text = loaded.tokenizer.apply_chat_template(
            request["messages"], tokenize=False, add_generation_prompt=True, **switch
        )
        text += request.get("prefill", "")
        self.opens_thinking = text.rstrip().endswith("<think>")
        self.prompt: list[int] = loaded.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        context, cap = getattr(loaded.model.config, "max_position_embeddings", None), self.settings["max_new_tokens"]
        self.context = context
        if context and len(self.prompt) + cap > context:
            raise Unusable(
                f"The prompt's {len(self.prompt):,} tokens and the cap of {cap:,} exceed the model's context "
                f"of {context:,}. Shorten the prompt or lower the cap."
            )
        self.rows = [
            Row(index, loaded.tokenizer, self.prompt, loaded.end_tokens, request)
            for index in range(self.settings["num_return_sequences"])
        ]
        self._logits: Any = None
        self._unsent: list[Json] = []

    def run(self) -> Any:
        """Returns the sequences as `generate` does."""
        facts = (
            self.loaded.facts | {"context": self.context} | ({"opens_thinking": "yes"} if self.opens_thinking else {})
        )
        self.emit({"model": self.loaded.name, "lineup": facts})
        self.emit({"progress": "Reading the prompt" if self.request["stream"] else "Generating"})
        torch.manual_seed(self.request["seed"])
        with torch.inference_mode():
            sequences = self._search() if self.settings["num_beams"] > 1 else self._sample()
        output = sum(len(row.tokens) for row in self.rows)
        usage = {
            "prompt_tokens": len(self.prompt),
            "completion_tokens": output,
            "total_tokens": len(self.prompt) + output,
        }
        self.emit({"choices": self._unsent, "usage": usage})
        return sequences

    def _generate(self, **options: Any) -> Any:
        model = self.loaded.model
        prompt = torch.tensor([self.prompt], device=model.device)
        return model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            stopping_criteria=transformers.StoppingCriteriaList([self._ended]),
            **self.settings,
            **options,
        )

    def _ended(self, sequences: Any, scores: Any, **_: Any) -> Any:
        """Called by `generate` after every step, with each row's newest token."""
        ended = [False] * len(sequences)
        if self.settings["num_beams"] == 1:
            self._step(sequences[:, -1].tolist())
            ended = [row.finish_reason is not None for row in self.rows]
        return torch.tensor(ended, device=sequences.device) | self.stop.is_set()

    def _sample(self) -> Any:
        shared = self._shared_prefill()
        # One step's raw logits at a time: `output_logits` would keep steps × rows × vocabulary.
        hook = self.loaded.model.register_forward_hook(lambda _, __, output: setattr(self, "_logits", output.logits))
        try:
            return self._generate(**shared)
        finally:
            hook.remove()

    def _shared_prefill(self) -> Json:
        """Read the prompt once and copy the cache, where `generate` would read it once for each row."""
        model = self.loaded.model
        if len(self.rows) == 1 or len(self.prompt) < 2:
            return {}
        cache = transformers.DynamicCache(config=model.config)
        # Recurrent and sliding layers keep state that cannot simply be repeated.
        if getattr(model, "_is_stateful", False) or any(
            type(layer) is not transformers.DynamicLayer for layer in cache.layers
        ):
            return {}
        model.base_model(torch.tensor([self.prompt[:-1]], device=model.device), cache=cache, use_cache=True)
        cache.batch_repeat_interleave(len(self.rows))
        return {"cache": cache}

    def _step(self, tokens: list[int]) -> None:
        alternatives = self.request.get("top_logprobs")
        logprobs = None if alternatives is None else self._logits[:, -1].float().log_softmax(-1)
        for row, token in zip(self.rows, tokens, strict=True):
            # An ended row gets padding, which can look like an end token.
            if row.finish_reason:
                continue
            entry: Json | None = None
            if logprobs is not None:
                values, others = logprobs[row.index].topk(alternatives)
                # Part of a character has no text of its own, which is how the chosen token is spelled too.
                spelled = ["" if text.endswith("\ufffd") else text for text in row.spell(others.tolist())]
                top = [{"token": text, "logprob": value} for text, value in zip(spelled, values.tolist(), strict=True)]
                entry = {"logprob": logprobs[row.index, token].item(), "top_logprobs": top}
            own, shown = row.add(token)
            scored = {"logprobs": {"content": [entry | {"token": own}]}} if entry else {}
            self._unsent.append(_choice(row, shown) | scored)
        if self.request["stream"]:
            self.emit({"choices": self._unsent})
            self._unsent = []

    def _search(self) -> Any:
        # Beam scores come only with `output_scores`.
        found = self._generate(return_dict_in_generate=True, output_scores=True)
        for row, sequence, score in zip(
            self.rows, found.sequences.tolist(), found.sequences_scores.tolist(), strict=True
        ):
            text = "".join(row.add(token)[1] for token in sequence[len(self.prompt) :] if not row.finish_reason)
            if self.stop.is_set():
                row.finish_reason = None
            self._unsent.append(_choice(row, text) | {"lineup": {"tokens": len(row.tokens), "beam_score": score}})
        return found.sequences


def _choice(row: Row, text: str) -> Json:
    ending = {"finish_reason": row.finish_reason, "lineup": {"tokens": len(row.tokens)}} if row.finish_reason else {}
    return {"index": row.index, "delta": {"content": text}} | ending
