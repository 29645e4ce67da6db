"""The next step of a run. It needs no database."""

import logging
from dataclasses import dataclass, field, replace

from planner.guard.resolve import judge_plan
from planner.plan import Plan
from planner.problems import Refused
from planner.selection.policy import Policy
from planner.selection.rankers.judge import labelled
from planner.selection.select import Choice, Verdict, can_stop, screen, select
from planner.values import Json
from runs.batches.scoring import Graded
from runs.conclusion.case import Case
from runs.models import Attempt, Outcome

log = logging.getLogger(__name__)


@dataclass
class Step:
    case: Case
    # Attempts to make due, with the plan of a judge among them.
    call: dict[int, Plan | None] = field(default_factory=dict)
    choice: Choice | None = None
    trials: dict[int, Choice] = field(default_factory=dict)
    graded: Graded | None = None


def decide(case: Case) -> Step:
    """May take a while."""
    if case.run.erased_at:
        return Step(case)
    try:
        step = _next_step(case) if case.run.live else Step(case)
        if case.run.reselect and not case.run.live:
            step.choice = choose(case, case.policy)
        step.graded = Graded.of(case.run, case.entries, case.judges, case.shared_input) if case.run.batch_id else None
        for trial in case.trials:
            step.trials[trial.pk] = choose(case, Policy.model_validate(trial.policy), trial.pk)
    except Refused as refused:
        return _failed(case, str(refused))
    except Exception:
        log.exception("Selection failed on run %s", case.run.pk)
        return _failed(case, "Selection failed on a fault in Lineup, which is in its log.")
    return step


def _failed(case: Case, why: str) -> Step:
    verdicts = [Verdict(index, "unchecked", "Not checked.") for index in range(case.run.count)]
    choice = Choice(None, f"{why} The candidates are kept; try another policy or choose one yourself.", verdicts)
    return Step(
        case,
        choice=choice if case.run.live or case.run.reselect else None,
        trials={trial.pk: choice for trial in case.trials},
    )


def choose(case: Case, policy: Policy, trial: int | None = None) -> Choice:
    entries, context = case.entries, case.context
    if judge := policy.active_judge:
        asked = judge.messages(case.run.plan.conversation, screen(policy, entries, context)[1])
        outdated = any(one.judging.get("reply") and one.judging.get("trial") == trial for one in case.judges)
        context = replace(context, judge_reply=_verdict(case, asked, trial), judge_outdated=outdated)
    return select(policy, entries, context)


def _verdict(case: Case, asked: list[Json], trial: int | None) -> str | None:
    """A verdict counts only if it was given on these very answers."""
    replies = (
        judge.judging.get("reply")
        for judge in reversed(case.judges)
        if judge.judging.get("trial") == trial and judge.judging.get("plan", {}).get("messages") == asked
    )
    return next(filter(None, replies), None)


def question(case: Case, policy: Policy, judge: Attempt) -> Plan | None:
    """What to ask the judge, if there is anything to ask."""
    plan = case.run.plan
    _, survivors = screen(policy, case.entries, case.context)
    if not policy.active_judge or len(labelled(survivors)) < 2:
        return None
    return judge_plan(policy.active_judge, judge.spec, policy.active_judge.messages(plan.conversation, survivors))


def _next_step(case: Case) -> Step:
    policy = case.policy
    if case.waiting and policy.stop_early:
        _, survivors = screen(policy, case.entries, case.context)
        if not can_stop(policy, survivors, len(case.waiting)):
            return Step(case, call=dict.fromkeys(attempt.pk for attempt in case.waiting[: policy.stop_early.wave]))
    for judge in case.judges:
        if (
            judge.outcome == Outcome.PENDING
            and (asked := question(case, policy, judge))
            and not _verdict(case, asked.conversation, None)
        ):
            return Step(case, call={judge.pk: asked})
    return Step(case, choice=choose(case, policy))
