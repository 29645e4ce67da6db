import pytest

from planner.contracts import CONTRACTS
from planner.guard import Allowance, Snapshot, review
from planner.route import Findings, Prices, RouteSpec
from tests.support.processes import plan

PRICES = Prices(input="1.40", output="4.40", cached="0.26")


def route(name, kind, **fields):
    return RouteSpec(name=name, kind=kind, model="m", base_url="http://engine/v1", **fields)


ROUTES = [
    *(
        route(kind, kind, default_thinking=contract.preset.get("default_thinking"))
        for kind, contract in CONTRACTS.items()
    ),
    route("thinks-unasked", "zai"),
    route("capped", "vllm", max_cap=4000),
    route("wide", "vllm", max_candidates=64),
    route("blind", "vllm", indexed_streams=False),
    route("small", "vllm", max_cap=256, context_length=1024),
    route("gateway-n", "openai-compatible", supports_n=True),
    route("priced", "zai", id=1, default_thinking=False, metered=True, prices=PRICES),
    route("unpriced", "openai", id=2, metered=True),
    route("probed-no-n", "vllm", findings=Findings(n_honoured=False, logprobs_returned=False)),
    route("probed-n", "openai-compatible", findings=Findings(n_honoured=True)),
    route("probed-fast", "sglang", findings=Findings(n_faster=True)),
    route("probed-capless", "openai-compatible", metered=True, findings=Findings(cap_honoured=False)),
]
PROFILES = {"balanced": {"temperature": 0.8, "top_p": 0.95}, "greedy": {"temperature": 0.0, "top_p": 1.0}}
SNAPSHOT = Snapshot({one.name: one for one in ROUTES}, PROFILES)
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}]
LOOKAHEAD = {"properties": {"a": {"pattern": "^(?!x)"}}}
FUSSY_TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": LOOKAHEAD}}]
ONE_REQUEST = {"strategy": "single-request"}


def schema_check(schema):
    return {"selection": {"checks": [{"type": "json-schema", "schema": schema}]}}


# Route, changes to a sound plan, and every code expected. Warnings end in "?".
TABLE = [
    *((kind, {}, "") for kind in CONTRACTS),
    ("wide", {"count": 64}, ""),
    ("vllm", {"count": 1, "sampling": {"temperature": 0}, "selection": {"rank_by": "index-zero"}}, ""),
    ("vllm", {"total_budget": 300}, ""),
    ("vllm", {"logprobs": True, "top_logprobs": 20, "tools": TOOLS, "tool_choice": "required"}, ""),
    ("transformers", {"strategy": "beam", "sampling": {"num_beams": 3, "temperature": 0}}, ""),
    ("openai", ONE_REQUEST, ""),
    ("llamacpp", ONE_REQUEST, ""),
    ("gateway-n", ONE_REQUEST, ""),
    ("probed-n", ONE_REQUEST, ""),
    ("probed-fast", ONE_REQUEST, ""),
    ("zai", {"count": 1, **ONE_REQUEST}, ""),
    ("blind", {}, ""),
    ("blind", {"strategy": "repeated", "stream": True}, ""),
    ("vllm", schema_check({"$defs": {"a": {}}, "properties": {"$ref": {"$ref": "#/$defs/a"}}}), ""),
    ("sglang", ONE_REQUEST, "n-discouraged?"),
    ("zai", {"thinking": True}, "thinking-may-exhaust-cap?"),
    ("vllm", {"max_tokens": 8192, "logprobs": True, "top_logprobs": 20}, "logprobs-large-reply?"),
    *(("vllm", {"count": count}, "candidate-count-below-one") for count in (0, -1, 2.5, True, "3", None)),
    ("vllm", {"count": 5}, "portable-candidate-cap-exceeded"),
    ("vllm", {"count": 10**400, "logprobs": True}, "portable-candidate-cap-exceeded"),
    ("vllm", {"extra_body": {"guided_json": {"$ref": "file:///a"}}}, "schema-external-reference"),
    ("wide", {"count": 65}, "portable-candidate-cap-exceeded"),
    ("vllm", {"total_budget": 299}, "candidate-output-budget-exceeded"),
    ("blind", {"stream": True}, "candidate-index-required"),
    ("vllm", {"selection": {"rank_by": "index-zero"}}, "first-choice-is-not-ranking"),
    ("vllm", {"max_tokens": None}, "candidate-cap-required"),
    ("vllm", {"total_budget": None}, "total-budget-required"),
    *(
        (name, ONE_REQUEST, "single-request-not-supported")
        for name in ("zai", "ollama", "openai-compatible", "probed-no-n")
    ),
    *((kind, {"sampling": {"temperature": 0}}, "greedy-multiple-candidates") for kind in CONTRACTS),
    ("vllm", {"sampling": {"top_k": 1}}, "greedy-multiple-candidates"),
    ("vllm", {"sampling": {"profile": "greedy"}}, "greedy-multiple-candidates"),
    ("transformers", {"strategy": "beam", "sampling": {"num_beams": 2}}, "returns-exceed-beams"),
    ("transformers", {"strategy": "beam", "stream": True}, "beam-cannot-stream"),
    ("vllm", {"strategy": "beam"}, "beam-not-supported"),
    ("vllm", {"logprobs": True, "top_logprobs": 21}, "top-logprobs-out-of-range"),
    ("vllm", {"logprobs": True, "top_logprobs": -1}, "top-logprobs-out-of-range"),
    ("vllm", {"top_logprobs": 5}, "top-logprobs-without-logprobs"),
    ("vllm", schema_check({"$ref": "file:///etc/hosts"}), "schema-external-reference"),
    ("vllm", schema_check({"items": {"$ref": "https://example.com/a.json"}}), "schema-external-reference"),
    ("vllm", schema_check({"$schema": "https://example.com/meta"}), "schema-invalid"),
    ("vllm", schema_check({"type": "banana"}), "schema-invalid"),
    ("zai", {"sampling": {"seed": 7}}, "feature-not-supported"),
    ("zai", {"logprobs": True}, "feature-not-supported"),
    ("probed-no-n", {"logprobs": True}, "feature-not-supported"),
    ("zai", {"sampling": {"temperature": 1.5}}, "value-out-of-range"),
    ("zai", {"sampling": {"temperature": 0.123}}, "value-out-of-range"),
    ("zai", {"stop": ["a", "b"]}, "value-out-of-range"),
    ("zai", {"reasoning_effort": "low", "max_tokens": 9000}, "value-out-of-range"),
    ("zai", {"response_format": {"type": "json_schema"}}, "feature-not-supported"),
    ("zai", {"tools": TOOLS, "tool_choice": "required"}, "feature-not-supported"),
    ("sglang", {"sampling": {"top_k": 0}}, "value-out-of-range"),
    ("vllm", {"sampling": {"temperature": 0.001}}, "value-out-of-range"),
    ("openai", {"sampling": {"top_k": 40}}, "feature-not-supported"),
    ("ollama", {"prefill": "Once"}, "feature-not-supported"),
    ("transformers", {"tools": TOOLS}, "feature-not-supported"),
    ("llamacpp", {"tools": TOOLS, "logprobs": True}, "feature-not-supported"),
    ("small", {"max_tokens": 257}, "value-out-of-range"),
    ("small", {"messages": [{"role": "user", "content": "word " * 3000}]}, "context-exceeded"),
    ("probed-capless", {}, "cap-not-honoured"),
    ("vllm", {"extra_body": {"n": 9, "user": "me"}}, "extra-body-guarded-field"),
    ("vllm", {"extra_body": {"chat_template_kwargs": {"enable_thinking": True}}}, "extra-body-guarded-field"),
    ("vllm", {"temperature": 1}, "unknown-field"),
    ("nowhere", {}, "route-unknown"),
    ("vllm", {"sampling": {"profile": "wild"}}, "profile-unknown"),
    ("vllm", {"sampling": {"profile": "wild", "temperature": 1, "top_p": 1}}, "profile-unknown?"),
    ("vllm", {"sampling": {"top_k": 10**10}}, "value-out-of-range"),
    ("thinks-unasked", {}, "thinking-may-exhaust-cap?"),
    ("capped", {"thinking": True}, "thinking-may-exhaust-cap?"),
    ("vllm", {"tools": FUSSY_TOOLS}, ""),
    ("vllm", {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": LOOKAHEAD}}}, ""),
    ("vllm", {"tools": FUSSY_TOOLS, "selection": {"checks": [{"type": "tool-calls"}]}}, "schema-invalid"),
    ("vllm", schema_check(LOOKAHEAD), "schema-invalid"),
    ("small", {"messages": [{"role": "user", "content": "春天" * 450}]}, "context-tight?"),
    (
        "small",
        {"tools": [{"type": "function", "function": {"name": "a", "description": "word " * 520}}]},
        "context-tight?",
    ),
    ("vllm", {"max_tokens": 220, "selection": {"rank_by": "judge", "judge": {"route": "small"}}}, "context-tight?"),
    ("vllm", {"selection": {"rank_by": "confidence"}}, "ranker-needs-scores"),
    ("vllm", {"selection": {"rank_by": "judge"}}, "ranker-needs-settings"),
    (
        "vllm",
        {"selection": {"rank_by": "judge", "judge": {"route": "zai"}}, "total_budget": 300},
        "candidate-output-budget-exceeded",
    ),
    ("vllm", {"selection": {"stop_early": {"when": "pass"}}, **ONE_REQUEST}, "stop-early-needs-repeated"),
    ("vllm", {"selection": {"checks": [{"type": "regex", "pattern": "(?=a)"}]}}, "pattern-invalid"),
    ("vllm", {"selection": {"checks": [{"type": "regex", "pattern": r"\w+"}]}}, "pattern-ascii-only?"),
]
# Only the person knows what these should say instead.
NO_FIX = {
    "schema-external-reference",
    "schema-invalid",
    "pattern-invalid",
    "pattern-ascii-only",
    "cap-not-honoured",
    "context-exceeded",
}


@pytest.mark.parametrize(("name", "changes", "expected"), TABLE)
def test_plans_and_their_fixes(name, changes, expected):
    raw = plan(name, **changes)
    found = review(raw, SNAPSHOT)
    assert [one.code + "?" * (one.severity == "warning") for one in found.problems] == expected.split()
    assert found.valid == (not expected or expected.endswith("?"))
    for problem in found.problems:
        assert problem.fixes or problem.code in NO_FIX
        for fix in problem.fixes:
            after = review(fix.apply(raw), SNAPSHOT)
            assert after.valid and problem.code not in [one.code for one in after.problems], fix


def test_every_problem_comes_at_once():
    checks = [{"type": "regex"}, {"type": "json-schema", "schema": {"$ref": "x.json"}}]
    raw = plan("zai", "", count=9, total_budget=5, sampling={"top_p": "high", "seed": 1}, selection={"checks": checks})
    assert {problem.field for problem in review(raw, SNAPSHOT).problems} == {
        *("messages.0.content", "count", "total_budget", "sampling.top_p", "sampling.seed"),
        *("selection.checks.0.pattern", "selection.checks.1.schema"),
    }


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    "raw",
    [
        None,
        [],
        {},
        plan("vllm", "\ud800"),
        plan("vllm", timeout_seconds=float("nan")),
        plan("vllm", extra_body=nested(80)),
    ]
    + [
        plan("vllm", **{field: odd})
        for field in ("messages", "sampling", "selection", "tools", "tool_choice")
        for odd in (7, [7])
    ],
)
def test_nonsense_is_a_problem_and_never_a_crash(raw):
    assert review(raw, SNAPSHOT).errors


def test_the_worst_case_in_money_includes_every_requests_input():
    found = review(plan("priced", "é" * 500), SNAPSHOT)
    assert found.reserved_tokens == 300
    assert 300 * 4400 + 3 * 1000 * 1400 < found.reserved_money < 300 * 4400 + 3 * 1300 * 1400
    assert review(plan("unpriced"), SNAPSHOT).reserved_money is None


@pytest.mark.parametrize(
    ("name", "allowance", "said"),
    [
        ("priced", Allowance("Team", None, tokens=300), None),
        ("priced", Allowance("Team", None, tokens=299), "299 tokens left"),
        ("priced", Allowance("Other route", 2, tokens=0), None),
        ("priced", Allowance("Team", None, money=1_000_000), "$0.0010 left"),
        ("unpriced", Allowance("Team", None, money=10**12), "no prices"),
        ("vllm", Allowance("Team", None, money=0), None),
    ],
)
def test_allowances(name, allowance, said):
    problems = review(plan(name), Snapshot(SNAPSHOT.routes, PROFILES, [allowance])).problems
    assert [(one.code, said in one.message) for one in problems] == ([("allowance-exceeded", True)] if said else [])
