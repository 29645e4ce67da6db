"""The bulky parts of a run, unpacked only when somebody asks for them."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from planner import blobs
from planner.contracts import CONTRACTS
from planner.selection.json_text import dotted, leaves, parse
from planner.selection.rankers.model_scores import perplexity
from planner.values import Json, loads
from runs.models import Attempt, Candidate


def evidence(attempt: Attempt) -> Json:
    return {
        "request": loads(blobs.unpack(attempt.request)) if attempt.request else None,
        "headers": attempt.wire.get("headers", {}),
        "reply": blobs.unpack(attempt.reply).decode(errors="replace") if attempt.reply else None,
    }


def token_view(candidate: Candidate) -> Json:
    """Each piece is [text, logprob, tokens, place of the chosen among the alternatives, alternatives]."""
    view = token_outline(candidate)
    for piece, line in zip(view["pieces"] or [], blobs.unpack(candidate.alternatives).split(b"\n"), strict=False):
        piece[4] = loads(line)
    return view


def token_outline(candidate: Candidate) -> Json:
    """As `token_view`, with only the best rival's logprob in place of the alternatives."""
    run = candidate.run
    if not candidate.tokens:
        return {"pieces": None, "why": "not returned" if run.plan.logprobs else "not asked for"}
    contract = CONTRACTS[run.spec.kind]
    view: Json = loads(blobs.unpack(candidate.tokens))
    return view | {
        "meaning": contract.logprob_meaning,
        "perplexity": None if view["mean"] is None else perplexity(view["mean"]),
        "weakest_field": _weakest_field(run.plan.prefill or "", view["pieces"]) if view["aligned"] else None,
        "branches": view["aligned"] and contract.takes_prefill,
    }


def _weakest_field(prefill: str, pieces: list[list]) -> Json | None:
    """The JSON value that holds the least likely token. A joint probability would only find the longest."""
    parsed = parse(prefill + "".join(piece[0] for piece in pieces))
    if not isinstance(parsed.value, dict | list):
        return None
    starts = list(accumulate((len(piece[0]) for piece in pieces), initial=len(prefill)))
    spans = parsed.spans()
    scored = [
        (pieces[at][1], at, path)
        for path, _ in leaves(parsed.value)
        for at in range(
            max(bisect_right(starts, spans[path][0]) - 1, 0), min(bisect_left(starts, spans[path][1]), len(pieces))
        )
        if pieces[at][1] is not None
    ]
    if not scored:
        return None
    logprob, at, path = min(scored, key=lambda found: found[:2])
    return {"field": dotted(path), "logprob": logprob, "piece": at}


def branch_text(candidate: Candidate, piece: int, alternative: int) -> str | None:
    """The answer up to a piece, then one of its alternatives, or the piece itself for -1."""
    view = token_view(candidate)
    if not view.get("branches") or not 0 <= piece < len(view["pieces"]):
        return None
    text, _, _, _, others = view["pieces"][piece]
    if 0 <= alternative < len(others):
        text = others[alternative][0]
    elif alternative != -1:
        return None
    before = (candidate.run.plan.prefill or "") + "".join(earlier[0] for earlier in view["pieces"][:piece])
    return before + text if text and "\ufffd" not in text else None
