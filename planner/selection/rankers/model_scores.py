"""Rankers that go by the model's own figures."""

import math

from planner.selection.entry import Entry
from planner.selection.rankers.base import Context, Declined, Score
from planner.values import listing


class Confidence:
    caveat = "Confidence is the model's own, and no measure of correctness."

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        means = [entry.mean_logprob for entry in entries if entry.mean_logprob is not None]
        if len(means) < len(entries):
            lacking = listing([entry.index for entry in entries if entry.mean_logprob is None])
            raise Declined(f"Token probabilities are missing or incomplete for candidate {lacking}.")
        if len({entry.scored_span for entry in entries}) > 1:
            raise Declined("The token probabilities cover different parts of the replies, so they cannot be compared.")
        return [Score(mean, f"has a mean logprob of {mean:.3f} (perplexity {perplexity(mean):,.2f})") for mean in means]


class BeamScore:
    caveat = "A beam score is likelihood per token, and no measure of correctness."

    def scores(self, entries: list[Entry], context: Context) -> list[Score]:
        if any(entry.beam_score is None for entry in entries):
            raise Declined("These candidates have no beam scores.")
        return [Score(entry.beam_score, f"has a beam score of {entry.beam_score:.4f}") for entry in entries]


def perplexity(mean_logprob: float) -> float:
    return math.exp(min(-mean_logprob, 700))
