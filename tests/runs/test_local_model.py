"""Generation on a real small model."""

import json
import shutil
import threading

import pytest
import torch

from planner import checkpoints
from planner.guard import review
from planner.requests import Draws
from runs.collector import Collector, Expected
from runs.engines.model.generation import Generation
from runs.engines.model.loading import load
from runs.engines.model.rows import Row
from tests.planner.test_guard import SNAPSHOT
from tests.support.processes import SMALL_MODEL, plan


@pytest.fixture(scope="module")
def loaded():
    return load(SMALL_MODEL, lambda text: None, torch.float32)


def generate(loaded, prompt="Name one colour, in a word.", **changes):
    found = review(plan("transformers", prompt, **{"max_tokens": 12, "sampling": {"seed": 3}} | changes), SNAPSHOT)
    assert found.valid, found.problems
    (request,) = Draws(found.plan, found.route, "").requests()
    collector = Collector(Expected(found.plan.count, found.plan.max_tokens, local=True))
    generation = Generation(loaded, request.body, collector.feed, threading.Event())
    rows = generation.run()[:, len(generation.prompt) :].tolist()
    return generation, rows, collector.close()


def test_streamed_rows_equal_the_final_ones_and_stock_generate(loaded):
    generation, rows, reply = generate(loaded, count=4)
    torch.manual_seed(3)
    stock = loaded.model.generate(torch.tensor([generation.prompt]), **generation.settings)
    assert stock[:, len(generation.prompt) :].tolist() == rows
    (end,) = loaded.end_tokens
    assert [one.content for one in reply.drawn] == [
        loaded.tokenizer.decode(row, skip_special_tokens=True) for row in rows
    ]
    endings = [("stop", row.index(end) + 1) if end in row else ("length", 12) for row in rows]
    assert [(one.finish_reason, one.output_tokens) for one in reply.drawn] == endings
    assert {reason for reason, _ in endings} == {"stop", "length"}
    assert reply.usage.output == sum(count for _, count in endings)
    assert [one.content for one in generate(loaded, count=4, stream=False)[2].drawn] == [
        one.content for one in reply.drawn
    ]


def test_logprobs_are_raw_and_match_an_independent_forward_pass(loaded):
    sampling = {"seed": 1, "temperature": 0.5, "top_p": 0.5, "repetition_penalty": 1.3}
    generation, rows, reply = generate(
        loaded, "Describe the sea.", count=2, sampling=sampling, logprobs=True, top_logprobs=3
    )
    for row, drawn in zip(rows, reply.drawn, strict=True):
        with torch.no_grad():
            logits = loaded.model(torch.tensor([generation.prompt + row])).logits[0, len(generation.prompt) - 1 :]
        assert len(drawn.scores.pieces) == 12
        for piece, token, step in zip(drawn.scores.pieces, row, logits.log_softmax(-1), strict=False):
            assert piece.logprob == pytest.approx(step[token].item(), abs=2e-3)
            assert [value for _, value in piece.alternatives] == pytest.approx(step.topk(3).values.tolist(), abs=2e-3)


def test_beams_have_their_scores(loaded):
    *_, reply = generate(loaded, count=2, strategy="beam", max_tokens=6, sampling={"num_beams": 3})
    first, second = reply.drawn
    assert 0 > first.beam_score >= second.beam_score and first.content != second.content


def test_a_prompt_beyond_the_context_is_refused(loaded):
    with pytest.raises(checkpoints.Unusable, match="context of 8,192"):
        generate(loaded, "1 " * 5000)


@pytest.mark.parametrize(
    ("stop", "shown", "reason"),
    [([], "春天 🎉 is here", None), (["is he"], "春天 🎉 ", "stop"), (["is hx"], "春天 🎉 is here", None)],
)
def test_rows_show_whole_characters_and_hold_back_stop_strings(loaded, stop, shown, reason):
    row = Row(0, loaded.tokenizer, [], loaded.end_tokens, {"generate": {"max_new_tokens": 99}, "stop": stop})
    pieces = [row.add(token)[1] for token in loaded.tokenizer.encode("春天 🎉 is here")]
    assert ("".join(pieces), row.finish_reason) == (shown, reason)


def test_a_checkpoints_own_defaults_do_not_apply(loaded, tmp_path):
    folder = shutil.copytree(checkpoints.on_disk(SMALL_MODEL), tmp_path / "model")
    own = {"eos_token_id": 2, "no_repeat_ngram_size": 1, "min_new_tokens": 12, "suppress_tokens": list(range(3, 999))}
    (folder / "generation_config.json").write_text(json.dumps(own))
    assert generate(load(str(folder), lambda text: None, torch.float32))[1] == generate(loaded)[1]
    assert len(loaded.facts["revision"]) == 40 and len(loaded.facts["chat_template_digest"]) == 64
