"""Apply a policy to a run's candidates: a verdict for each, and at most one chosen."""

from dataclasses import dataclass, field

from planner.selection.checks.base import Finding
from planner.selection.entry import Entry
from planner.selection.policy import Policy
from planner.selection.rankers.base import Context, Declined, Score
from planner.selection.rankers.vote import Vote
from planner.values import listing


@dataclass
class Verdict:
    index: int
    # selected, passed, rejected or undrawn
    verdict: str
    reason: str
    findings: list[Finding] = field(default_factory=list)
    rank: int | None = None
    # The ranker's figure for it, in words.
    standing: str = ""
    # The first thing it failed, in words that many candidates can share.
    failed: str = ""


@dataclass
class Choice:
    index: int | None
    reason: str
    verdicts: list[Verdict]
    tied: bool = False
    caveat: str = ""
    # How many different answers passed.
    answers: int = 0


def screen(policy: Policy, entries: list[Entry], context: Context) -> tuple[list[Verdict], list[Entry]]:
    """Every entry's verdict on the checks alone, and the entries that passed."""
    verdicts = [_screened(policy, entry, context) for entry in entries]
    return verdicts, [entry for entry, verdict in zip(entries, verdicts, strict=True) if verdict.verdict == "passed"]


def can_stop(policy: Policy, survivors: list[Entry], undrawn: int) -> bool:
    if policy.stop_early and policy.stop_early.when == "vote":
        return (policy.vote or Vote()).settled(survivors, undrawn)
    return bool(survivors)


def select(policy: Policy, entries: list[Entry], context: Context) -> Choice:
    verdicts, survivors = screen(policy, entries, context)
    if not survivors:
        return Choice(None, "No candidate passes.", verdicts)
    ranker = policy.ranker
    try:
        scored = list(zip(survivors, ranker.scores(survivors, context), strict=True))
    except Declined as declined:
        return Choice(None, str(declined), verdicts, answers=len({entry.answer for entry in survivors}))

    # The digest decides between equals. Only entries with the very same text are left to their index.
    ranked = sorted(
        ((entry, score) for entry, score in scored if score.value is not None),
        key=lambda pair: (-(pair[1].value or 0), pair[0].digest, pair[0].index),
    )
    winner, best = ranked[0]
    rivals = [pair for pair in ranked if _answer(*pair) != _answer(winner, best)]
    tied = [entry.index for entry, score in rivals if score.value == best.value]

    by_index = {verdict.index: verdict for verdict in verdicts}
    for entry, score in scored:
        verdict = by_index[entry.index]
        verdict.findings += score.findings
        verdict.standing = score.phrase
        verdict.reason += f" It {score.phrase}."
        if score.value is not None:
            verdict.rank = 1 + len({other.value for _, other in ranked if (other.value or 0) > score.value})
    by_index[winner.index].verdict = "selected"

    if len(survivors) == 1:
        reason = "It is the only candidate that passes."
    elif tied:
        reason = (
            f"A tie with candidate{'s' * (len(tied) > 1)} {listing(sorted(tied))}: it {best.phrase}. "
            "None does better, so the lowest digest of their texts decided."
        )
    else:
        runner_up = f"; candidate {rivals[0][0].index} {rivals[0][1].phrase}" if rivals else ""
        reason = f"It {best.phrase}{runner_up}."
    caveat = ranker.caveat if len(survivors) > 1 else ""
    return Choice(winner.index, reason, verdicts, bool(tied), caveat, len({_answer(*pair) for pair in ranked}))


def _answer(entry: Entry, score: Score) -> str:
    return score.answer or entry.answer


def _screened(policy: Policy, entry: Entry, context: Context) -> Verdict:
    if entry.undrawn:
        return Verdict(entry.index, "undrawn", "Not drawn: the run stopped early.")
    defect = entry.defect or ("" if entry.text.strip() or entry.tool_calls else "It is empty.")
    if defect:
        return Verdict(entry.index, "rejected", defect, failed=defect.partition(".")[0])
    findings = [context.inspect(check, entry) for check in policy.checks]
    details = "; ".join(finding.detail for finding in findings)
    failures = [(check, found) for check, found in zip(policy.checks, findings, strict=True) if not found.passed]
    if failures:
        reason = "Rejected: " + "; ".join(found.detail for _, found in failures) + "."
        return Verdict(entry.index, "rejected", reason, findings, failed=failures[0][0].cause(entry))
    return Verdict(entry.index, "passed", f"Passed: {details}." if details else "Finished normally.", findings)
