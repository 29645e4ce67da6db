import pytest

from planner.compose.draft import Draft
from planner.compose.following import as_typed, compose
from planner.guard import review
from planner.views.plan import shown_problems
from tests.planner.test_guard import SNAPSHOT, TOOLS
from tests.support.processes import plan


def typed(**inputs):
    basic = {"route": "vllm", "count": "3", "turn.0.role": "user", "turn.0.content": "Hi\r\nthere"}
    return compose(Draft(basic | {name.replace("__", "."): value for name, value in inputs.items()}), SNAPSHOT)


def test_empty_inputs_follow_the_route_and_the_count():
    raw = typed(count="4").raw
    assert (raw["max_tokens"], raw["total_budget"], raw["top_logprobs"]) == (512, 2048, 5)
    assert raw["messages"] == [{"role": "user", "content": "Hi\nthere"}]
    assert typed(total_budget="1,536").raw["total_budget"] == 1536


@pytest.mark.parametrize(
    "inputs",
    [
        *({"route": name} for name in ("zai", "openai-compatible", "blind", "probed-no-n")),
        {"route": "transformers", "strategy": "beam"},
        {"route": "llamacpp", "tools": '[{"type": "function", "function": {"name": "a"}}]'},
        {"max_tokens": "32768"},
        {"turn__1__role": "assistant", "turn__1__content": ""},
        {"selection__rank_by": "judge", "selection__judge__route": "zai"},
        {"selection__stop_early__when": "pass"},
        {"sampling__num_beams": "4", "selection__vote__extract": "pattern"},
    ],
)
def test_ordinary_edits_raise_no_problem(inputs):
    assert typed(**inputs).review.problems == []


def test_problems_point_at_their_inputs():
    composed = typed(tools="[{", max_tokens="1,5", check__x__type="regex", check__x__pattern="(", check__x__points="2")
    shown = {one["input"]: one["message"] for one in shown_problems(composed.review.problems, composed.reading)}
    assert shown.keys() == {"tools", "max_tokens", "check.x.pattern", "selection.rank_by"}
    assert "line 1, column 3" in shown["tools"]


def test_a_frozen_plan_comes_back_from_the_form_unchanged():
    call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "\n Be brief."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "", "tool_call_id": "1"},
    ]
    rubric = [{"check": {"type": "contains", "phrases": ["a b", "c"], "match_case": True}, "weight": 2.5}]
    raw = plan(
        "vllm",
        messages=messages,
        strategy="repeated",
        sampling={"temperature": 0.5, "top_k": 40, "seed": 0},
        stop=["\n\n", " \\n"],
        thinking=False,
        tools=TOOLS,
        tool_choice={"type": "function", "function": {"name": "look_up"}},
        response_format={"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": {}}},
        logprobs=True,
        top_logprobs=0,
        extra_body={"user": "me"},
        selection={
            "checks": [{"type": "length", "max": 0}],
            "rank_by": "rubric",
            "rubric": rubric,
            "stop_early": {"when": "pass"},
        },
    )
    found = review(raw, SNAPSHOT)
    again = compose(Draft.of(as_typed(found.plan, found.route, SNAPSHOT)), SNAPSHOT).review
    assert again.valid and again.plan == found.plan


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "json_object", "schema": {"type": "array"}}, {"name": "answer", "schema": {"type": "array"}}),
        ({"type": "json_schema", "json_schema": {"type": "array"}}, {"name": "answer", "schema": {"type": "array"}}),
        (
            {"type": "json_schema", "json_schema": {"schema": {}, "strict": True}},
            {"name": "answer", "schema": {}, "strict": True},
        ),
    ],
)
def test_a_response_schema_survives_the_form_however_it_is_spelled(given, sent):
    composed = compose(Draft.of(plan("llamacpp", response_format=given)), SNAPSHOT)
    assert composed.review.plan.response_format == {"type": "json_schema", "json_schema": sent}
