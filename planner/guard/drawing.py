"""Rules on how many candidates are drawn, and how."""

from collections.abc import Iterator

from planner.contracts import CONTRACTS
from planner.guard.snapshot import Snapshot
from planner.plan import MAX_CANDIDATES, Plan
from planner.problems import DRAW_ONE, REPEAT, Fix, Problem, error, fix, warning
from planner.route import RouteSpec
from planner.values import excerpt, listing

# Every engine takes this much, with room to add each candidate's index.
MAX_SEED = 2**31 - 1 - 2 * MAX_CANDIDATES
LARGEST_KNOB = 10**9


def count_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    most = route.max_candidates
    if plan.count > most:
        message = f"{route.name} allows {most} candidates a run. An admin can raise that to {MAX_CANDIDATES}."
        yield error("portable-candidate-cap-exceeded", "count", message, fix(f"Draw {most}", "count", most))


def strategy_problems(plan: Plan, route: RouteSpec) -> Iterator[Problem]:
    offered = CONTRACTS[route.kind].strategies(route)
    beams = plan.sampling.num_beams
    if plan.strategy == "beam" and "beam" not in offered:
        sample = Fix("Sample instead", {"strategy": None, "sampling.num_beams": None})
        yield error("beam-not-supported", "strategy", "Beam search needs a Transformers route.", sample)
    elif plan.strategy == "beam":
        if beams is not None and plan.count > beams > 0:
            yield error(
                "returns-exceed-beams",
                "sampling.num_beams",
                f"{beams} beams cannot return {plan.count} candidates.",
                fix(f"Use {plan.count} beams", "sampling.num_beams", plan.count),
                fix(f"Draw {beams}", "count", beams),
            )
        if plan.stream:
            message = "Beams are rewritten until the search ends, so they cannot stream."
            yield error("beam-cannot-stream", "stream", message, fix("Do not stream", "stream", False))
    elif beams not in (None, 1):
        yield error(
            "beam-not-supported",
            "sampling.num_beams",
            "A number of beams means something only with beam search.",
            fix("Remove it", "sampling.num_beams"),
            fix("Use beam search", "strategy", "beam"),
        )
    if plan.strategy == "single-request" and plan.count > 1:
        if "single-request" not in offered:
            message = f"{route.name} is not known to return several candidates from one request."
            yield error("single-request-not-supported", "strategy", message, REPEAT, DRAW_ONE)
        elif plan.stream and not route.streams_are_indexed:
            message = f"{route.name} does not number the candidates in a stream, so their texts would mix."
            yield error("candidate-index-required", "stream", message, REPEAT, fix("Do not stream", "stream", False))


def sampling_problems(plan: Plan, route: RouteSpec, snapshot: Snapshot) -> Iterator[Problem]:
    contract = CONTRACTS[route.kind]
    sampling = plan.sampling
    if sampling.profile not in (None, *snapshot.profiles):
        # A frozen plan spells its values out, and so outlives its profile.
        severity = error if None in (sampling.temperature, sampling.top_p) else warning
        message = (
            f"There is no profile “{excerpt(sampling.profile or '')}”. There are {listing(list(snapshot.profiles))}."
        )
        yield severity("profile-unknown", "sampling.profile", message, fix("Use the default", "sampling.profile"))
    for name, value in sampling.knobs().items():
        path, limits = f"sampling.{name}", contract.ranges.get(name)
        remove = fix("Remove it", path), fix("Use the default profile", "sampling.profile")
        if limits is None:
            yield error("feature-not-supported", path, f"{contract.label} does not take {name}.", *remove)
        elif plan.strategy == "beam" and name != "repetition_penalty" and (name, value) != ("temperature", 0):
            yield error(
                "feature-not-supported", path, f"Beam search does not sample, so {name} would do nothing.", *remove
            )
        elif value > LARGEST_KNOB and limits.high is None:
            yield error("value-out-of-range", path, f"No engine takes {name} above {LARGEST_KNOB:,}.", *remove)
        elif value not in limits:
            nearest = limits.nearest(value)
            message = f"{contract.label} takes {name} {limits}."
            yield error("value-out-of-range", path, message, fix(f"Use {nearest:g}", path, nearest))
    if sampling.greedy and plan.count > 1 and plan.strategy != "beam":
        path = "sampling.temperature" if sampling.temperature == 0 else "sampling.top_k"
        changes: dict[str, float | None] = {"sampling.temperature": 0.8} if sampling.temperature == 0 else {}
        changes |= dict.fromkeys(["sampling.top_k"] if sampling.top_k == 1 else [])
        message = f"Greedy decoding gives the same text {plan.count} times."
        yield error("greedy-multiple-candidates", path, message, Fix("Sample instead", changes), DRAW_ONE)
    if sampling.seed is not None:
        remove_seed = fix("Remove it", "sampling.seed")
        if not contract.takes_seed:
            yield error("feature-not-supported", "sampling.seed", f"{contract.label} takes no seed.", remove_seed)
        elif not 0 <= sampling.seed <= MAX_SEED:
            yield error("value-out-of-range", "sampling.seed", f"A seed is from 0 to {MAX_SEED:,}.", remove_seed)
