"""Files as people save them give the same rows as a clean one, or a message that says why."""

import io
from datetime import datetime

import openpyxl
import pytest

from planner import placeholders, tables
from planner.compose.importing import imported
from planner.guard import reservation
from planner.guard.batch import review_batch
from planner.problems import Refused
from tests.planner.test_guard import SNAPSHOT
from tests.support.processes import plan

ROWS = [{"id": "007", "ticket": 'Line one, "quoted"\nline two; 春天'}, {"id": "8", "ticket": "Plain"}]
CLEAN = 'id,ticket\n007,"Line one, ""quoted""\nline two; 春天"\n8,Plain\n'
SEMICOLONS = CLEAN.replace("id,", "id;").replace("007,", "007;").replace("8,", "8;")
TABS = CLEAN.replace("id,", "id\t").replace("007,", "007\t").replace("8,", "8\t")


def workbook(*rows, formats=None, sheets=1):
    book = openpyxl.Workbook()
    for sheet in [book.active, *(book.create_sheet() for _ in range(sheets - 1))]:
        for row in rows:
            sheet.append(row)
    for cell, pattern in (formats or {}).items():
        book.active[cell].number_format = pattern
    book.save(saved := io.BytesIO())
    return saved.getvalue()


SAME = {
    "clean.csv": CLEAN.encode(),
    "bom-crlf.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16.txt": TABS.encode("utf-16"),
    "semicolons.csv": SEMICOLONS.encode(),
    "declared.csv": f"sep=;\n{SEMICOLONS}".encode(),
    "blank-rows.csv": f"\n{CLEAN}\n,\n  \n".encode(),
    "title.csv": f"Support tickets\n\n{CLEAN}".encode(),
    "padded-title.csv": f"Tickets, January;\n;\n{SEMICOLONS}".encode(),
    "fenced": f"```csv\n{CLEAN}```\n".encode(),
    "pasted": TABS.encode(),
    "lines.jsonl": b'{"id": "007", "ticket": "Line one, \\"quoted\\"\\nline two; \\u6625\\u5929"}\n\n{"ID": 8, "Ticket": "Plain"}',
    "wrapped.json": b'{"data": [{"id": "007", "ticket": "Line one, \\"quoted\\"\\nline two; \\u6625\\u5929"}, {"id": 8, "ticket": "Plain"}]}',
    "book.xlsx": workbook(
        ["Tickets"], [], ["id", "ticket"], [7, ROWS[0]["ticket"]], [], [8.0, "Plain"], formats={"A4": "000"}
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_rows(name):
    assert tables.read(SAME[name], name).objects() == ROWS


@pytest.mark.parametrize(
    ("name", "text", "rows"),
    [
        ("a.txt", "Hello, world\n\nGoodbye, moon\n", [{"prompt": "Hello, world"}, {"prompt": "Goodbye, moon"}]),
        ("", "Why?\nWell, why not\nSo", [{"prompt": text} for text in ("Why?", "Well, why not", "So")]),
        ("a.csv", 'Prompt\nHello, world\n"a\nb"\nc', [{"Prompt": text} for text in ("Hello, world", "a\nb", "c")]),
        ("a.csv", ",a,b\n0,x,y\n1,z,w\n", [{"a": "x", "b": "y"}, {"a": "z", "b": "w"}]),
        ("a.csv", "My prompts\n\nprompt\nq1\nq2", [{"prompt": "q1"}, {"prompt": "q2"}]),
        ("a.csv", "Exported,2026-01-01\n\na,b\n1,2", [{"a": "1", "b": "2"}]),
        ("a.csv", "prompt\nHello, you\nIn French, cat", [{"prompt": "Hello, you"}, {"prompt": "In French, cat"}]),
        ("", "Hello, who are you?\nWell, why?", [{"prompt": "Hello, who are you?"}, {"prompt": "Well, why?"}]),
        ("a.tsv", "a\tb\n1\t    return x", [{"a": "1", "b": "    return x"}]),
        ("", '{"prompts": ["a", "b"]}', [{"prompt": "a"}, {"prompt": "b"}]),
        ("", '{"version": 1, "data": [{"v": 3.10}]}', [{"v": "3.10"}]),
        ("a.csv", ",a,b\n0,x,\n1,,y\n", [{"a": "x", "b": ""}, {"a": "", "b": "y"}]),
    ],
)
def test_other_shapes(name, text, rows):
    assert tables.read(text.encode(), name).objects() == rows


def test_a_workbooks_cells_read_as_they_are_shown():
    book = workbook(list("abcd"), [0.1 + 0.2, True, datetime(2027, 1, 2), 0.25], formats={"D2": "0%"})
    assert tables.read(book).rows == [["0.3", "TRUE", "2027-01-02", "25%"]]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"a,b\n1,2\n3,4\n1,2,3\n", "Row 4 has 3 cells"),
        (b"a,b\n1,2\n3,4\nstray\n", "Row 4 has 1 cell"),
        (b'a,b\n1,2\n3,"open\n5,6\n', "Row 3 has a quote"),
        (b"a,b,\n1,2,note\n3,4,note\n", "Row 1 may be a title"),
        (b'{"a": {"0": 1}, "b": {"0": 2}}', "where its rows are"),
        (b"a,A\n1,2\n", "2 columns named"),
        (b"a,b\n1,2\na,b\n", "Row 3 repeats the header"),
        (b"a,b;c\n1,2;3\n", "comma or at a semicolon"),
        ("a,b\n1,é\n".encode("cp1252"), "Line 2 is not UTF-8"),
        (b"a,b\n", "no rows"),
        (b'{"a": 1}\n{"a": }', "Line 2 is not JSON"),
        (b'[{"a": "\\ud800"}]', "Row 1 holds half"),
        (b"a,b\n" + b"1,2\n" * 200_100, "200,000 rows"),
        (b"PK\x03\x04 not a workbook", "not an xlsx"),
        (workbook(["a", "b"], [1, 2], sheets=2), "Say which"),
        (workbook(["a", "b"], [1, "=A2"]), "Row 2 has a formula"),
        (workbook(["a", "b"], [1, "#N/A"]), "#N/A in cell B2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_refused_with_its_cause(data, said):
    with pytest.raises(tables.Unreadable, match=said):
        tables.read(data, "rows.csv")


def test_one_damaged_row_does_not_turn_a_pasted_table_into_prompts():
    with pytest.raises(tables.Unreadable, match="Row 3 has 3 cells"):
        tables.read(b"prompt,answer\nq1,a\nq2, with comma,b\nq3,c")


def test_substitution_is_plain_and_happens_once():
    fill = placeholders.filler(["Ticket Text", "b"], ["{{b}} \\1", "B"])
    assert fill('{"a": {"b": 1}} {{"c": 2}} {{ ticket_text }} {{{b}}}') == '{"a": {"b": 1}} {{"c": 2}} {{b}} \\1 {B}'
    assert placeholders.filler(["User's text"], ["x"])("{{user's text}}") == "x"


def batch(rows, prompt="{{a}}", budget=10**6, route="vllm", **changes):
    return review_batch(plan(route, prompt, **changes), tables.from_objects(enumerate(rows, 1)), budget, SNAPSHOT)


@pytest.mark.parametrize(
    ("found", "code", "said"),
    [
        (batch([{"a": "x"}] * 4, budget=1199), "candidate-output-budget-exceeded", "reserve 1,200"),
        (batch([{"ticket": "x"}], "{{tickets}}"), "column-unknown", "Did you mean “ticket”"),
        (batch([{"a": "x"}], "No column"), "column-unused", "{{a}}"),
        (batch([{"a": "x"}, {"b": "y"}]), "row-invalid", "Row 2: there is no field"),
        (batch([{"a": "x"}, {"a": " "}]), "field-required", "Row 2: a message would be empty"),
        (batch([{"a": "x"}, {"a": "word " * 3000}, {"a": "x"}], route="small"), "context-exceeded", "Row 2"),
        (batch([{"a": "x", "b": ""}], expected={"expected": "{{b}}"}), "row-invalid", "“b” is empty"),
        (
            batch(
                [{"a": "x"}],
                expected={"expected": "{{a}}"},
                selection={"checks": [{"type": "equals", "expected": "{{A}}"}]},
            ),
            "expected-answer-in-selection",
            "",
        ),
    ],
)
def test_the_guard_sees_every_row(found, code, said):
    (problem,) = found.review.errors
    assert problem.code == code and said in problem.message


def test_a_rows_hold_is_what_its_own_plan_would_reserve():
    rows = [{"a": 'é "\n' * size} for size in (1, 50)]
    found = batch(rows, "{{a}} and {{a}}", route="priced")
    for row, hold in zip(rows, found.holds, strict=True):
        one = placeholders.filled(found.review.plan, placeholders.filler(["a"], [row["a"]]))
        assert hold.money == reservation.total_money(reservation.shares(one, found.review.route, None))


def test_a_pasted_request_becomes_a_plan():
    body = '{"model": "m", "n": 2, "max_completion_tokens": 9, "temperature": 0.5, "stop": "x", "user": "me", "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]}'
    expected = {
        "route": "zai",
        "messages": [{"role": "user", "content": "Hi"}],
        "count": 2,
        "max_tokens": 9,
        "sampling": {"temperature": 0.5},
    }
    for text in (body, f"curl http://x \\\n -d '{body}'"):
        assert imported(text, SNAPSHOT) == expected | {"stop": ["x"], "extra_body": {"user": "me"}}
    with pytest.raises(Refused, match="content"):
        imported('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', SNAPSHOT)


@pytest.mark.parametrize(
    "lines", [["What is 1,000 + 2?", "What is 2,500 + 3?"], ["Halve 1,000", "Double 2,500", "Add 9,999"]]
)
def test_a_comma_inside_a_number_does_not_make_prompts_a_table(lines):
    assert tables.read("\n".join(lines).encode()).objects() == [{"prompt": line} for line in lines]
    assert tables.read(b"first value,second value\n1,000\n2,500").rows == [["1", "000"], ["2", "500"]]


@pytest.mark.parametrize(
    "text", ["Sales 2023,2024\n10,20\n30,40", "Report\n2023,2024\n1,2\n3,4\n5,6", "Item; Price 1,500\na; 1\nb; 2"]
)
def test_numbers_in_a_header_do_not_make_a_table_prose(text):
    assert len(tables.read(text.encode(), "a.csv").columns) == 2
