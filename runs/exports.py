"""A run or a batch as a file, streamed a few runs at a time."""

import csv
import io
import json
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass

from asgiref.sync import sync_to_async
from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection
from django.http import StreamingHttpResponse

from planner.problems import refuse
from planner.values import Json, listing
from runs.batches import results
from runs.evidence import evidence
from runs.models import Batch, Row, Run
from runs.report import Column, Report

# Candidates to a chunk, and fewer when each may bring megabytes of evidence.
AT_A_TIME = 400
LARGE_TOKENS = 200_000
CSV = "text/csv; charset=utf-8"
CSV_HEADER = (
    "run", "candidate", "selected", "verdict", "reason", "finish_reason", "output_tokens",
    "prompt", "content", "reasoning", "tool_calls",
)  # fmt: skip
ANSWERS_HEADER = ("run", "candidate", "answer", "reason")
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


@dataclass(frozen=True)
class Item:
    report: Report
    # In a batch: the row's number and its cells by column.
    row: Json | None = None

    @property
    def cells(self) -> list[object]:
        return [self.row["row"], *self.row["cells"].values()] if self.row else []


def _line(value: object) -> str:
    # Some readers take these for line ends, though JSON does not.
    text = json.dumps(value, cls=DjangoJSONEncoder, ensure_ascii=False)
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085") + "\n"


def _with_evidence(item: Item) -> Iterator[str]:
    plain = item.report.plain()
    for shown, attempt in zip(plain["attempts"], item.report.attempts, strict=True):
        shown |= evidence(attempt)
    yield _line(plain | (item.row or {}))


def safe_cell(value: object) -> str:
    """A spreadsheet runs a cell that starts like a formula. After an apostrophe it is text."""
    text = "" if value is None else str(value).replace("\0", "\ufffd")
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) or text.startswith(("\t", "\r")) else text


def _csv_line(cells: list[object]) -> str:
    line = io.StringIO()
    # All quoted, so that a spreadsheet that splits at semicolons cannot find a formula inside a cell.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(safe_cell, cells))
    return line.getvalue()


def _csv(item: Item) -> Iterator[str]:
    run, row = item.report.run, item.cells
    for column in item.report.columns:
        one, verdict = column.candidate, column.verdict
        selected = "yes" if run.chosen == one.index and not run.live else "no"
        figures = [
            run.pk,
            one.index,
            selected,
            verdict.get("verdict"),
            verdict.get("reason"),
            one.finish_reason,
            one.output_tokens,
        ]
        calls = json.dumps(one.tool_calls, ensure_ascii=False) if one.tool_calls else ""
        yield _csv_line(
            [*row, *figures, run.plan.messages[-1].content, one.entry(run.plan.prefill).text, one.reasoning, calls]
        )


def _answer(run: Run, column: Column) -> Json:
    calls = {"tool_calls": column.candidate.tool_calls} if column.candidate.tool_calls else {}
    return {"role": "assistant", "content": column.candidate.entry(run.plan.prefill).text} | calls


def _winner(report: Report) -> Column | None:
    return None if report.run.live else next((one for one in report.columns if one.index == report.run.chosen), None)


def _tools(run: Run) -> Json:
    return {"tools": run.plan.tools} if run.plan.tools else {}


def _winners(item: Item) -> Iterator[str]:
    run = item.report.run
    if winner := _winner(item.report):
        yield _line({"messages": [*run.plan.conversation, _answer(run, winner)]} | _tools(run))


def _answers(item: Item) -> Iterator[str]:
    """A line for every run, so that a row without a winner is seen to have none."""
    report, winner, answer = item.report, _winner(item.report), ""
    if winner:
        entry = winner.candidate.entry(report.run.plan.prefill)
        calls = json.dumps(entry.tool_calls, ensure_ascii=False) if entry.tool_calls else ""
        checks = (report.run.policy or report.run.frozen_plan["selection"])["checks"]
        # The words around a fenced block are part of the answer, unless JSON is what was asked for.
        wants_json = any(check["type"] in ("json", "json-schema") for check in checks)
        answer = calls or (entry.json.source.strip() if wants_json and not entry.json.error else entry.text)
    choice = report.override.choice if report.override else report.selection or {"reason": "It has not ended."}
    yield _csv_line([*item.cells, report.run.pk, winner and winner.index, answer, choice["reason"]])


def _pairs(item: Item) -> Iterator[str]:
    """The winner against each whole answer that did strictly worse. A failed or cut-off one shows no preference."""
    run, winner = item.report.run, _winner(item.report)
    if not winner:
        return
    seen = {winner.candidate.entry(None).answer}
    for other in item.report.columns:
        entry, rank = other.candidate.entry(None), other.verdict.get("rank")
        worse = run.overridden or other.verdict.get("verdict") == "rejected" or rank != winner.verdict.get("rank")
        if worse and not entry.defect and (entry.text.strip() or entry.tool_calls) and entry.answer not in seen:
            seen.add(entry.answer)
            pair = {
                "prompt": run.plan.conversation,
                "chosen": [_answer(run, winner)],
                "rejected": [_answer(run, other)],
            }
            yield _line(pair | _tools(run))


@dataclass(frozen=True)
class Format:
    label: str
    suffix: str
    content_type: str
    lines: Callable[[Item], Iterator[str]]
    # Evidence includes the runs that a redraw has replaced.
    evidence: bool = False
    header: tuple[str, ...] = ()


FORMATS = {
    "answers": Format("CSV of the chosen answers", "-answers.csv", CSV, _answers, header=ANSWERS_HEADER),
    "json": Format("JSON, with all evidence", ".json", "application/json", _with_evidence, True),
    "jsonl": Format("JSON Lines, with all evidence", ".jsonl", "application/jsonl", _with_evidence, True),
    "csv": Format("CSV of the candidates", ".csv", CSV, _csv, header=CSV_HEADER),
    "winners": Format("Winners, as chat fine-tuning data", "-winners.jsonl", "application/jsonl", _winners),
    "pairs": Format("Preference pairs, for TRL", "-pairs.jsonl", "application/jsonl", _pairs),
}


def export(source: Run | Batch, name: str) -> StreamingHttpResponse:
    if name not in FORMATS:
        raise refuse("value-invalid", f"The format is one of {listing(list(FORMATS), 'or')}.", "format")
    if source.erased_at:
        raise refuse("run-erased", "Its text has been erased.")
    chunks = _chunks(source, name)

    def step() -> str | None:
        try:
            return next(chunks, None)
        finally:
            # A slow download must not keep a database connection.
            connection.close()

    async def stream() -> AsyncIterator[str]:
        while (chunk := await sync_to_async(step)()) is not None:
            yield chunk

    filename = f"{source._meta.model_name}-{source.pk}{FORMATS[name].suffix}"
    headers = {"Content-Disposition": f'attachment; filename="{filename}"'}
    return StreamingHttpResponse(stream(), content_type=FORMATS[name].content_type, headers=headers)


def _chunks(source: Run | Batch, name: str) -> Iterator[str]:
    chosen, batch = FORMATS[name], source if isinstance(source, Batch) else None
    wrapped = name == "json" and batch
    if chosen.header:
        # The byte-order mark tells Excel that it is UTF-8.
        yield "\ufeff" + _csv_line(
            [*(["row", *(f"row.{column}" for column in batch.columns)] if batch else []), *chosen.header]
        )
    elif wrapped:
        yield f'{{"batch": {_line(results.plain(wrapped))}, "runs": [\n'
    joint = ""
    for items in (
        _batch_items(batch, chosen.evidence) if batch else [[Item(report) for report in _reports([source.pk], True)]]
    ):
        if lines := [line for item in items for line in chosen.lines(item)]:
            yield joint + ("," if wrapped else "").join(lines)
            joint = "," if wrapped else ""
    if wrapped:
        yield "]}\n"


def _reports(run_ids: list[int], with_evidence: bool) -> list[Report]:
    return [report for report in Report.load(run_ids, with_evidence) if not report.run.erased_at]


def _batch_items(batch: Batch, with_evidence: bool) -> Iterator[list[Item]]:
    plan, after = batch.plan, 0
    size = max(min(AT_A_TIME, LARGE_TOKENS // (plan.max_tokens * (1 + (plan.top_logprobs or 0)))) // plan.count, 1)
    while rows := {row.pk: row for row in batch.rows.filter(number__gt=after).order_by("number")[:size]}:
        after = max(row.number for row in rows.values())
        ids = (
            Run.objects.filter(row__in=rows).values_list("pk", flat=True)
            if with_evidence
            else [row.run_id for row in rows.values()]
        )
        yield [
            Item(report, _row(batch, rows[report.run.row_id or 0], report.run))
            for report in _reports(list(filter(None, ids)), with_evidence)
        ]


def _row(batch: Batch, row: Row, run: Run) -> Json:
    return {
        "row": row.number,
        "cells": dict(zip(batch.columns, row.cells, strict=True)),
        "replaced": row.run_id != run.pk,
    }
