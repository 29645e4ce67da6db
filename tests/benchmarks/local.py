"""The local route's generation against stock `generate`, on the same model in the same process."""

import threading
from functools import partial

from tests.benchmarks.engine import words
from tests.benchmarks.rig import in_turns, say, seconds
from tests.support.processes import SMALL_MODEL


def generation():
    import torch

    from runs.engines.model.generation import Generation
    from runs.engines.model.loading import load

    loaded = load(SMALL_MODEL, lambda text: None, torch.float32)
    settings = {
        "max_new_tokens": 32,
        "num_return_sequences": 4,
        "num_beams": 1,
        "do_sample": True,
        "temperature": 0.8,
        "top_k": 0,
        "top_p": 0.95,
    }
    for size in (2000, 20):
        filler = loaded.tokenizer.decode(loaded.tokenizer.encode(" ".join(words(size)))[:size])
        messages = [{"role": "user", "content": f"{filler}\nNow write a long story."}]
        request, rows = {"messages": messages, "generate": settings, "seed": 1, "stream": True}, {}

        def ours(request=request, rows=rows):
            rows["ours"] = Generation(loaded, request, lambda event: None, threading.Event()).run().tolist()

        def stock(request=request, rows=rows):
            prompt = torch.tensor([Generation(loaded, request, print, threading.Event()).prompt])
            torch.manual_seed(1)
            rows["stock"] = loaded.model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings).tolist()

        theirs, mine = in_turns(3 if size > 100 else 15, partial(seconds, stock), partial(seconds, ours))
        same = "the same tokens" if rows["ours"] == rows["stock"] else "OTHER TOKENS"
        say(
            f"Local route, 4 × 32 after {size:,} prompt tokens",
            f"{mine:.2f} s against {theirs:.2f} s, {theirs / mine:.2f}×, {same}",
        )
