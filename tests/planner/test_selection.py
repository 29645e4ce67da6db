from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner.selection.answers import Extraction, normal
from planner.selection.entry import Entry
from planner.selection.policy import Policy
from planner.selection.rankers.base import Context
from planner.selection.select import can_stop, select

WEATHER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
PRIORITY = {"type": "json-schema", "schema": {"properties": {"tags": {"items": {"enum": ["high", "low"]}}}}}
SOURCES = {"type": "citations", "allowed": ["1", "[2]", "https://example.com/a_(b)"]}


def entries(*texts):
    return [Entry(index, text) for index, text in enumerate(texts)]


def chosen(found, reply=None, **policy):
    return select(Policy.model_validate(policy), found, Context(TOOLS, reply))


def calling(name, arguments):
    return Entry(0, tool_calls=[{"id": "x", "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    ("check", "text", "passes", "said", "place"),
    [
        ({"type": "json"}, '{"a": 1}', True, "valid JSON", None),
        ({"type": "json"}, 'Here:\n```json\n{"a": 1}\n```', True, "fenced", None),
        ({"type": "json", "strict": True}, '```json\n{"a": 1}\n```', False, "strict", "```"),
        ({"type": "json"}, '{"a": 1,\n oops}', False, "line 2, column 2", "o"),
        ({"type": "json"}, '{"a": NaN}', False, "does not allow", "{"),
        ({"type": "json"}, "[" * 5000 + "]" * 5000, False, "nested", "["),
        (PRIORITY, '{"tags": ["high"]}', True, "matches", None),
        (PRIORITY, '```\n{"x": {"tags": "}"}, "tags": ["high", "mid"]}\n```', False, "tags.1", '"mid"'),
        ({"type": "contains", "phrases": ["Roll back", "春天"]}, "roll\nback 在春天", True, "contains", None),
        ({"type": "contains", "phrases": ["a", "zed"]}, "a", False, "lacks “zed”", None),
        ({"type": "contains", "phrases": ["a", "zed"], "any_one": True}, "a", True, "“a”", None),
        ({"type": "avoids", "phrases": ["can't"]}, "I CAN’T say", False, "column 3", "CAN’T"),
        ({"type": "avoids", "phrases": ["ass"], "whole_words": True}, "a class", True, "avoids", None),
        ({"type": "avoids", "phrases": ["密码"], "whole_words": True}, "VPN密码abc", False, "says", "密码"),
        ({"type": "avoids", "phrases": ["密码"]}, '{"a": "\\u5bc6\\u7801"}', False, "escaped", None),
        ({"type": "regex", "pattern": "(a+)+$"}, "a" * 50_000 + "!", False, "does not match", None),
        ({"type": "regex", "pattern": "[0-9]+", "negate": True}, "春天 42", False, "matches", "42"),
        ({"type": "length", "max": 3}, "don't stop at 3.5 words", False, "5 words, over 3", "3.5 words"),
        ({"type": "length", "min": 4}, "春天来了", True, "4 words", None),
        ({"type": "length", "min": 3, "unit": "characters"}, " ab ", False, "under 3", None),
        (SOURCES, "So [1, 2] (https://EXAMPLE.com/a_(b)). `x[0]`", True, "3 listed", None),
        (SOURCES, "So [1-3].", False, "cites [3]", "[1-3]"),
        (SOURCES, "See https://example.com.evil.test/a.", False, "not in the list", "https://example.com.evil.test/a"),
        (SOURCES, "Trust me.", False, "cites nothing", None),
        ({"type": "equals", "expected": "Paris"}, " paris. ", True, "equals", None),
        ({"type": "equals", "expected": "1000", "extract": "last-number"}, "3 cost $1,000.00.", True, "equals", None),
        ({"type": "equals", "expected": "0.5", "extract": "boxed"}, r"\boxed{\frac{1}{2}}", True, "equals", None),
        (
            {"type": "equals", "expected": "a", "extract": "json-field", "field": "x.0"},
            '{"x": ["b"]}',
            False,
            "“b”",
            '"b"',
        ),
        (
            {"type": "equals", "expected": "B", "extract": "pattern", "pattern": "is (.)"},
            "is A, is B",
            True,
            "equals",
            None,
        ),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_checks(check, text, passes, said, place):
    (verdict,) = chosen(entries(text), checks=[check]).verdicts
    (finding,) = verdict.findings
    assert (finding.passed, verdict.verdict) == (passes, "selected" if passes else "rejected")
    assert said in verdict.reason
    assert (finding.span and text[slice(*finding.span)]) == place


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (calling("weather", '{"city": "Oslo"}'), "1 valid tool call"),
        (calling("wether", "{}"), "names no tool"),
        (calling("weather", '{"city": 3}'), "at city"),
        (calling("weather", "{"), "not a JSON object"),
        (Entry(0, "It rains."), "calls no tool"),
    ],
)
def test_tool_calls(entry, said):
    assert said in chosen([entry], checks=[{"type": "tool-calls"}]).verdicts[0].reason


def test_nothing_need_pass():
    choice = chosen([Entry(0, " \n"), Entry(1, "Half", defect="It was cut off at its cap.")])
    assert (choice.index, choice.reason) == (None, "No candidate passes.")
    assert [verdict.reason for verdict in choice.verdicts] == ["It is empty.", "It was cut off at its cap."]


@pytest.mark.parametrize(
    ("texts", "winners"),
    [
        (['{"p": "low"}', '{"p": "high"}', '{ "p":"high" }', '```json\n{"p": "high"}\n```'], {1, 2, 3}),
        (["the cat sat", "the cat sat down here", "sat down here", "quite unrelated"], {1}),
        (["春天来了", "春天来了花开了", "花开了", "股票下跌"], {1}),
        (["same", "same", "same"], {0}),
    ],
)
def test_consensus_finds_the_typical(texts, winners):
    choice = chosen(entries(*texts))
    assert choice.index in winners and not choice.tied
    assert "best" not in choice.reason + choice.caveat


def test_two_survivors_tie_and_the_digest_decides():
    pair = entries("one thing", "another thing entirely")
    choice = chosen(pair)
    assert choice.tied and "tie" in choice.reason
    assert choice.index == min(pair, key=lambda entry: entry.digest).index


def test_rubric_gives_its_figures():
    rubric = [
        {"check": {"type": "contains", "phrases": [word]}, "weight": weight} for word, weight in (("a", 1), ("b", 2.5))
    ]
    choice = chosen(entries("a", "b"), rank_by="rubric", rubric=rubric)
    assert (choice.index, choice.reason) == (
        1,
        "It met 2.5 of 3.5 rubric points; candidate 0 met 1 of 3.5 rubric points.",
    )


def test_vote_counts_answers_not_texts():
    choice = chosen(
        entries("So 999", "It is 1,000.", "10-5 gives 1000.0", "No idea"),
        rank_by="vote",
        vote={"extract": "last-number"},
    )
    assert choice.index in (1, 2) and not choice.tied and "2 of 3 votes" in choice.reason
    assert chosen(entries("a", "b"), rank_by="vote", vote={"extract": "boxed"}).index is None
    assert normal("-5") != normal("5") and normal("1,5") != normal("15") and normal("1/0") == "1/0"


def test_a_vote_is_settled_only_when_it_cannot_even_be_tied():
    policy = Policy.model_validate({"rank_by": "vote", "stop_early": {"when": "vote"}})
    assert [can_stop(policy, entries("a", "a", "a", "b"), undrawn) for undrawn in (1, 2)] == [True, False]


def test_confidence_declines_without_comparable_scores():
    sure, unsure = (
        Entry(0, "a", mean_logprob=-0.1, scored_span="answer"),
        Entry(1, "b", mean_logprob=-2, scored_span="answer"),
    )
    choice = chosen([sure, unsure], rank_by="confidence")
    assert choice.index == 0 and "no measure of correctness" in choice.caveat
    for other in (replace(unsure, mean_logprob=None), replace(unsure, scored_span="unaligned")):
        assert chosen([sure, other], rank_by="confidence").index is None


@pytest.mark.parametrize(
    ("reply", "selects"),
    [
        ('{"winner": "B", "reason": "x"}', True),
        ("Winner: a", True),
        ("A or B", False),
        ('{"winner": "Q"}', False),
        (None, False),
    ],
)
def test_an_unreadable_verdict_selects_nothing(reply, selects):
    assert (chosen(entries("x", "y"), reply, rank_by="judge", judge={"route": "r"}).index is not None) == selects


POLICIES = [
    *({"rank_by": name} for name in ("consensus", "vote", "confidence", "beam-score", "manual", "index-zero")),
    {"rank_by": "vote", "vote": {"extract": "last-number"}},
    {
        "rank_by": "rubric",
        "rubric": [{"check": {"type": "length", "max": 2}, "weight": 0.1}, {"check": {"type": "json"}}],
    },
    {"rank_by": "judge", "judge": {"route": "r"}},
]
TEXTS = st.lists(st.sampled_from(["a", "b", "1", "1.0", "春", " "]), max_size=4).map(" ".join) | st.sampled_from(
    ['{"p": 1}', '{"p":1}', '{"p": 2, "q": []}']
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.tuples(TEXTS, st.sampled_from([-0.1, -1.0])), min_size=1, max_size=6), st.data())
def test_no_rankers_winning_text_depends_on_the_indices(drawn, data):
    def outcome(order, policy):
        found = [
            Entry(i, text, mean_logprob=score, scored_span="answer", beam_score=score)
            for i, (text, score) in enumerate(order)
        ]
        choice, judge = chosen(found, "A", **policy), Policy.model_validate(policy).judge
        return (
            None if choice.index is None else order[choice.index][0],
            choice.tied,
            judge and judge.messages([], found),
        )

    shuffled = data.draw(st.permutations(drawn))
    for policy in POLICIES:
        assert outcome(drawn, policy) == outcome(shuffled, policy)


def test_a_schema_that_unfolds_without_end_cannot_hold_the_process(monkeypatch):
    tree = {"type": "json-schema", "schema": {"type": "array", "items": {"$ref": "#"}}}
    assert [verdict.verdict for verdict in chosen(entries("[[]]", "[[1]]"), checks=[tree]).verdicts] == [
        "selected",
        "rejected",
    ]
    monkeypatch.setattr("planner.selection.schemas.APART_SECONDS", 0.5)
    doubling = {str(level): {"allOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(50)} | {
        "50": {"type": "array"}
    }
    bomb = {"type": "json-schema", "schema": {"$defs": doubling, "$ref": "#/$defs/0"}}
    assert "could not be checked" in chosen(entries("[]"), checks=[bomb]).verdicts[0].reason


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        (r"2\frac{1}{2}", "2.5"),
        (r"-2 \frac{1}{2}", "-2.5"),
        (r"\dfrac{-3}{4}", "-0.75"),
        ("-$5", "-5"),
        (r"-\$1,000", "-1e3"),
    ],
)
def test_a_number_is_found_and_compared_by_its_value(said, meant):
    found, _ = Extraction(extract="last-number").find(Entry(0, f"Of 7, that leaves {said}."))
    assert normal(said) == normal(found) == normal(meant)


def test_a_percentage_is_no_plain_number():
    assert normal(r"50\%") == normal("50.0 %") != normal("50") == normal("+50")


def test_odd_latex_is_neither_a_crash_nor_another_number():
    assert normal(r"\frac{\text{1}}{2}") == normal(r"\Frac{1}{2}") == normal("0.5")
    assert normal(r"x^2\frac{1}{2}") not in (normal(r"x^\frac{5}{2}"), normal(r"x^\frac{21}{2}"))
    assert normal(r"1.5\frac{1}{2}") != normal("1.51/2")
