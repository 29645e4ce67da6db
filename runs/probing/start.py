"""The runs that a probe is made of, and their launch."""

from dataclasses import replace

from planner import allowances, vault
from planner.db import turn
from planner.guard import Review, review
from planner.models import AuditEvent, Route, User
from planner.problems import Refused, refuse
from planner.route import Findings
from planner.values import Json
from runs.launch import Admission, require_room, start
from runs.models import Probe
from runs.probing.discovery import discover

# It ends by itself within a few dozen tokens, in case the server ignores the cap, and never within ours.
PROMPT = "Invent an animal and describe it in two long sentences."
CAP = 12
TIMING_ROUNDS = 4
TIMING_COUNT = 4
TIMING_CAP = 32


def steps(route: Route, kind: str) -> dict[str, Json]:
    """Each run's plan, by the name that its findings are read under."""
    contract = route.contract
    may_take_n = contract.takes_n or contract.n_by_route
    plans: dict[str, Json] = {}
    if kind == Probe.Kind.TIMING:
        plans["warm-up"] = {"count": 1}
        for round_ in range(TIMING_ROUNDS):
            # Each goes first in turn, so that neither always finds the cache warmed by the other.
            for strategy in ("single-request", "repeated")[:: -1 if round_ % 2 else 1]:
                plans[f"{strategy} {round_}"] = {"count": TIMING_COUNT, "max_tokens": TIMING_CAP, "strategy": strategy}
        plans = plans if may_take_n and route.findings.get("n_honoured") is not False else {}
    else:
        plans["repeated"] = {"count": 3, "strategy": "repeated"}
        if may_take_n:
            plans["n"] = {"count": 2, "strategy": "single-request", "stream": False}
            plans["n streamed"] = {"count": 2, "strategy": "single-request"}
        if contract.logprobs is not False:
            plans["logprobs"] = {"count": 1, "logprobs": True, "top_logprobs": 2}
    common = {
        "route": route.name,
        "messages": [{"role": "user", "content": PROMPT}],
        "max_tokens": CAP,
        "total_budget": TIMING_COUNT * TIMING_CAP,
        "sampling": {"temperature": 1.0, "top_p": 1.0},
        "timeout_seconds": 180,
    }
    return {name: common | plan for name, plan in plans.items()}


def reviews(user: User, route: Route, kind: str) -> dict[str, Review]:
    """Against the route with nothing held against it: a probe asks for what the guard would otherwise refuse."""
    hopeful = {
        "supports_n": True,
        "indexed_streams": True,
        "offers_logprobs": None,
        "findings": Findings(),
        "max_candidates": 4,
    }
    snapshot = replace(
        allowances.snapshot(user), routes={route.name: route.spec().model_copy(update=hopeful)}, profiles={}
    )
    return {name: review(plan, snapshot) for name, plan in steps(route, kind).items()}


def launch_probe(user: User, route: Route, kind: str) -> Probe:
    found = reviews(user, route, kind)
    if not found:
        raise refuse("probe-not-possible", f"{route.name} does not take n, so there is nothing to time.")
    if route.key_lost or route.archived or not route.enabled:
        raise refuse("probe-not-possible", f"{route.name} is turned off, or needs its key entered again.")
    if problems := [problem for one in found.values() for problem in one.errors]:
        raise Refused(problems[:1])
    discovery = {}
    if kind == Probe.Kind.CONTRACT and route.base_url:
        discovery = discover(route.contract, route.base_url, vault.unseal(route.sealed), route.ca_certificate)
        models = discovery.pop("models")
        listed = next((name for name in (route.model, f"{route.model}:latest") if name in models), None)
        discovery |= {
            "listed": bool(listed) if models else None,
            "context_length": models.get(listed),
            "others": list(models)[:5],
        }
    with turn():
        # A second click must not pay for a second probe.
        if running := route.probes.filter(results=None).first():
            return running
        require_room(user, [share for one in found.values() for share in one.shares])
        probe = Probe.objects.create(route=route, kind=kind, by=user, discovery=discovery)
        for position, (name, one) in enumerate(found.items()):
            # One at a time, so that they do not slow each other down.
            start(one, Admission.of(user, None, None), held_back=position > 0, probe=probe, probe_step=name)
        AuditEvent.record(user, f"started a {kind} probe of route {route.name}")
    return probe
