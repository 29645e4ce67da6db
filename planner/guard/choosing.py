"""Rules on a plan's selection policy."""

from collections.abc import Iterator
from dataclasses import replace

from planner.contracts import CONTRACTS
from planner.guard.features import cap_problems, probe_problems
from planner.guard.resolve import judge_plan
from planner.guard.snapshot import Snapshot
from planner.plan import MAX_CANDIDATES, Plan
from planner.problems import DRAW_ONE, REPEAT, Fix, Problem, error, fix
from planner.values import excerpt

RANK_BY = "selection.rank_by"
CONSENSUS = fix("Rank by consensus", RANK_BY, "consensus")


def policy_problems(plan: Plan, snapshot: Snapshot) -> Iterator[Problem]:
    policy, tools = plan.selection, plan.tools or []
    for position, check in enumerate(policy.checks):
        yield from check.problems(f"selection.checks.{position}", tools)
    for position, criterion in enumerate(policy.rubric or []):
        yield from criterion.check.problems(f"selection.rubric.{position}.check", tools)
    if plan.expected:
        yield from plan.expected.extraction_problems("expected")
    if policy.vote:
        yield from policy.vote.extraction_problems("selection.vote")
    for name in ("rubric", "vote", "judge"):
        if getattr(policy, name) and policy.rank_by != name:
            message = f"The {name} settings do nothing unless the plan ranks by {name}."
            yield error("ranker-settings-unused", RANK_BY, message, fix(f"Rank by {name}", RANK_BY, name))

    if policy.rank_by == "index-zero" and plan.count > 1:
        message = "Candidate 0 is a slot, not the best answer. Say how to choose."
        yield error("first-choice-is-not-ranking", RANK_BY, message, CONSENSUS, DRAW_ONE)
    if policy.rank_by == "rubric" and not policy.rubric:
        yield error("ranker-needs-settings", "selection.rubric", "A rubric needs a check with points.", CONSENSUS)
    if policy.rank_by == "confidence" and not plan.logprobs:
        turn_on = fix("Turn them on", "logprobs", True)
        yield error("ranker-needs-scores", RANK_BY, "Confidence needs token probabilities.", turn_on, CONSENSUS)
    if policy.rank_by == "beam-score" and plan.strategy != "beam":
        yield error("ranker-needs-scores", RANK_BY, "Only beam search gives beam scores.", CONSENSUS)
    if policy.rank_by == "judge":
        yield from _judge_problems(plan, snapshot)


def stop_early_problems(plan: Plan) -> Iterator[Problem]:
    if not (stop := plan.selection.stop_early):
        return
    path = "selection.stop_early"
    draw_all = fix("Draw them all", path)
    if plan.strategy != "repeated":
        yield error("stop-early-needs-repeated", path, "Only repeated requests can stop early.", REPEAT, draw_all)
    if stop.when == "vote" and plan.selection.rank_by != "vote":
        message = "Stopping at a settled vote needs the vote ranker."
        yield error("stop-early-needs-vote", path, message, fix("Rank by vote", RANK_BY, "vote"), draw_all)


def _judge_problems(plan: Plan, snapshot: Snapshot) -> Iterator[Problem]:
    judge = plan.selection.judge
    without = Fix(CONSENSUS.label, CONSENSUS.set | {"selection.judge": None})
    if judge is None:
        yield error("ranker-needs-settings", "selection.judge", "Say which route judges.", without)
    elif (route := snapshot.routes.get(judge.route)) is None:
        message = f"There is no route “{excerpt(judge.route)}” that you may use."
        yield error("route-unknown", "selection.judge.route", message, without)
    else:
        asked = judge_plan(judge, route, judge.messages(plan.conversation, []))
        for problem in (
            *cap_problems(asked, route, to_come=min(plan.count, MAX_CANDIDATES) * plan.max_tokens),
            *probe_problems(asked, route),
            *CONTRACTS[route.kind].problems(asked, route),
        ):
            path = "selection.judge.max_tokens"
            fixes = [fix(one.label, path, one.set["max_tokens"]) for one in problem.fixes if "max_tokens" in one.set]
            yield replace(problem, field=path, message=f"For the judge: {problem.message}", fixes=fixes)
