"""Move a probe on as its runs end, and read the findings off their receipts."""

from collections.abc import Callable, Iterable
from functools import partial
from statistics import median

from django.db import transaction
from django.utils import timezone

from planner.values import Json, listing
from runs.dispatch import dispatch
from runs.models import Attempt, Candidate, Outcome, Probe, Run, Status

Result = tuple[str, bool | None, str]
# How much sooner `n` must end, in every round, for that to be more than noise.
CLEAR_WIN = 0.9


def advance(probe_ids: Iterable[int]) -> None:
    """The caller has the ledger's turn."""
    for probe in Probe.objects.filter(pk__in=probe_ids, results=None).select_related("route"):
        runs = {run.probe_step: run for run in probe.runs.order_by("pk")}
        if unfinished := next((run for run in runs.values() if run.live), None):
            unfinished.attempts.filter(outcome=Outcome.PENDING, due_at=None).update(due_at=timezone.now())
            transaction.on_commit(partial(dispatch, probe.route.contract.engine))
            continue
        probe.results, findings = _timing(runs) if probe.kind == Probe.Kind.TIMING else _contract(probe, runs)
        probe.save(update_fields=["results"])
        route, probed = probe.route, next(iter(runs.values())).spec
        if (route.base_url, route.model) == (probed.base_url, probed.model):
            route.findings = route.findings | {name: value for name, value in findings.items() if value is not None}
            route.save(update_fields=["findings"])


def _contract(probe: Probe, runs: dict[str, Run]) -> tuple[list[Result], Json]:
    said, basic = probe.discovery, runs["repeated"]
    attempts = list(basic.attempts.light().order_by("pk"))
    answered = [attempt for attempt in attempts if attempt.outcome == Outcome.ANSWERED]
    drawn = [one for one in basic.candidates.all() if one.finish_reason and (one.content or one.reasoning)]
    trouble = next((attempt.failure for attempt in reversed(attempts) if attempt.failure and attempt.sent_at), "")
    reached = bool(answered or said.get("status") or any(attempt.wire.get("status") for attempt in attempts))
    bad_key = any(attempt.cause == "key" for attempt in attempts)
    texts = {one.content + one.reasoning for one in drawn}
    findings = {
        "version": said.get("version") or basic.engine.get("version"),
        "context_length": said.get("context_length") or int(basic.engine.get("context") or 0) or None,
        "cap_honoured": _cap_honoured(answered, drawn, basic.plan.max_tokens if drawn else 0),
        "sampling_works": len(texts) > 1 if len(drawn) > 2 else None,
        "usage_returned": all(attempt.input_tokens is not None for attempt in answered) if answered else None,
    }
    # Only a route that answers plain requests can be blamed for refusing these.
    if answered:
        findings |= {
            "n_honoured": _shows(runs.get("n"), lambda one: one.choice_index is not None and one.state != "doubtful"),
            "stream_indexed": _shows(runs.get("n streamed"), lambda one: one.finish_reason and one.state != "doubtful"),
            "logprobs_returned": _shows(runs.get("logprobs"), lambda one: one.tokens),
        }
    served = said.get("listed") if said.get("listed") is not None else bool(answered) or None
    others = f"The server lists {listing(said['others'])}." if said.get("listed") is False else ""
    results: list[Result] = [
        ("Reachable", reached, "" if answered else trouble),
        ("Access granted", False if bad_key else bool(answered) or None, ""),
        ("Model served", served, others or basic.engine.get("model", "")),
        ("Version told", bool(findings["version"]) or None, findings["version"] or ""),
        (
            "Context length told",
            bool(findings["context_length"]) or None,
            f"{findings['context_length'] or 0:,}".lstrip("0"),
        ),
        (
            "Several candidates a request",
            findings.get("n_honoured"),
            "" if "n" in runs else "This kind of route gives one.",
        ),
        ("Candidates numbered in a stream", findings.get("stream_indexed"), ""),
        (
            "Cap honoured",
            findings["cap_honoured"],
            f"{max(one.used for one in answered):,} tokens at most, for a cap of {basic.plan.max_tokens}"
            if drawn and answered
            else "",
        ),
        (
            "Sampling in effect",
            findings["sampling_works"],
            f"{len(texts)} different texts in {len(drawn)}" if drawn else "",
        ),
        ("Usage returned", findings["usage_returned"], ""),
        (
            "Token probabilities",
            findings.get("logprobs_returned"),
            "" if "logprobs" in runs else "This kind of route has none.",
        ),
    ]
    return results, findings


def _shows(run: Run | None, holds: Callable[[Candidate], object]) -> bool | None:
    """Whether every candidate shows it. A request that failed for some other reason shows nothing."""
    last = run.attempts.light().latest("pk") if run and not run.erased_at else None
    if run is None or last is None or (last.outcome != Outcome.ANSWERED and last.cause != "request"):
        return None
    return all(holds(candidate) for candidate in run.candidates.all())


def _cap_honoured(answered: list[Attempt], drawn: list[Candidate], cap: int) -> bool | None:
    over = any(attempt.used > attempt.reserved for attempt in answered)
    # Without usage the text has to tell, and no token averages this many characters.
    if drawn and (over or any(len(one.content) > 12 * cap for one in drawn)):
        return False
    return any(one.finish_reason == "length" for one in drawn) or None


def _timing(runs: dict[str, Run]) -> tuple[list[Result], Json]:
    question = "The faster way"
    if any(run.status != Status.COMPLETE for run in runs.values()):
        return [(question, None, "Not every run was complete, so the times cannot be compared.")], {}
    seconds = {name: _seconds(run) for name, run in runs.items()}
    rounds = [(seconds[f"single-request {at}"], seconds[f"repeated {at}"]) for at in range(len(runs) // 2)]
    n_wins = all(together < CLEAR_WIN * apart for together, apart in rounds)
    repeating_wins = all(apart < CLEAR_WIN * together for together, apart in rounds)
    verdict = "One request" if n_wins else "Repeated requests" if repeating_wins else "Neither, clearly"
    times = {"Median": tuple(map(median, zip(*rounds, strict=True)))}
    times |= {f"Round {at}": pair for at, pair in enumerate(rounds, 1)}
    results: list[Result] = [
        (name, None, f"{together:.2f} s in one request, {apart:.2f} s repeated")
        for name, (together, apart) in times.items()
    ]
    return [(question, None, verdict), *results], {"n_faster": n_wins}


def _seconds(run: Run) -> float:
    """From the first request's leaving to the last reply's end."""
    spans = [(one.sent_at.timestamp(), one.total_ms or 0) for one in run.attempts.light() if one.sent_at]
    return max(start + length / 1000 for start, length in spans) - min(start for start, _ in spans)
