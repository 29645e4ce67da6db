"""`lineup check` and `lineup run`: clients of a running Lineup. They need neither Django nor the data folder."""

import argparse
import json
import os
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from planner import tables
from planner.values import Json, dumps, excerpt

NOTHING_PASSES, REFUSED, TROUBLE, INTERRUPTED = 1, 2, 3, 130
UNFINISHED = ("queued", "running")
# How long the server may be away, as it is during a restart.
PATIENCE = 120
SHOWN_ROWS = 50
out, err = Console(highlight=False), Console(stderr=True, highlight=False)


class Stop(Exception):
    def __init__(self, code: int, message: str = "") -> None:
        self.code, self.message = code, message


def plain(text: object, style: str = "") -> Text:
    """A model's text must not reach the terminal as markup or as control codes."""
    return Text("".join(one if one.isprintable() or one == "\n" else " " for one in str(text)), style)


class Server:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._client = httpx.Client(
            base_url=f"{self.url}/api/v1/", headers={"Authorization": f"Bearer {token}"}, timeout=300
        )
        self._reached = False

    def call(self, method: str, path: str, body: object = None) -> Json:
        # The same key on every try, so that a lost answer cannot launch twice.
        headers, limit = {"Idempotency-Key": secrets.token_hex(16)}, time.monotonic() + PATIENCE
        while True:
            try:
                answer = self._client.request(
                    method, path, content=None if body is None else dumps(body), headers=headers
                )
                if answer.status_code not in (502, 503, 504):
                    break
                fault = f"it answered {answer.status_code}"
            except (httpx.TransportError, httpx.InvalidURL) as failure:
                fault = str(failure) or type(failure).__name__
            if not self._reached or time.monotonic() > limit:
                raise Stop(TROUBLE, f"Lineup cannot be reached at {self.url}: {fault}. Set --url or LINEUP_URL.")
            time.sleep(1)
        self._reached = True
        try:
            found: Json = answer.json()
        except ValueError:
            raise Stop(TROUBLE, f"{self.url} answered {answer.status_code}, and not as Lineup does.") from None
        if not answer.is_success and answer.status_code != 422:
            raise Stop(
                TROUBLE,
                " ".join(problem["message"] for problem in found.get("problems", [])) or str(answer.status_code),
            )
        return found

    def rows(self, batch: int) -> Iterator[Json]:
        after: int | None = 0
        while after is not None:
            page = self.call("GET", f"batches/{batch}/rows?after={after}&limit={SHOWN_ROWS}")
            yield from page["items"]
            after = page["next"]


def arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        f"lineup {argv[0]}", epilog="Exits 1 if nothing passes, 2 if refused, 3 on other trouble."
    )
    parser.add_argument("plan", type=Path, help="a plan file, as the plan page exports it")
    parser.add_argument("--rows", type=Path, help="CSV, TSV, JSON, JSON Lines, xlsx, or one prompt a line")
    parser.add_argument("--format", choices=tables.FORMATS, default="auto", help="of the rows")
    parser.add_argument("--header-row", type=int)
    parser.add_argument("--sheet", default="")
    parser.add_argument("--budget", type=int, help="tokens for all rows; by default the plan's total_budget for each")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--url", default=os.environ.get("LINEUP_URL", "http://127.0.0.1:8000"))
    return parser.parse_args(argv[1:])


def request_for(options: argparse.Namespace) -> Any:
    try:
        plan = json.loads(options.plan.read_bytes())
        # Refuses half of a surrogate pair, which the file can hold but a request cannot.
        dumps(plan)
        if not options.rows:
            return plan
        table = tables.read(
            options.rows.read_bytes(), options.rows.name, options.format, options.header_row, options.sheet
        )
    except OSError as fault:
        raise Stop(TROUBLE, f"{fault.filename}: {fault.strerror}.") from None
    except (ValueError, RecursionError) as fault:
        raise Stop(REFUSED, f"{options.plan} is not JSON: {fault}.") from None
    except tables.Unreadable as fault:
        raise Stop(REFUSED, f"{options.rows}: {fault}") from None
    err.print(
        plain(f"{len(table.rows):,} rows with the columns {', '.join(table.columns)}. {' '.join(table.notes)}", "dim")
    )
    each = plan.get("total_budget") if isinstance(plan, dict) else None
    budget = each * len(table.rows) if options.budget is None and type(each) is int else options.budget
    return {"plan": plan, "rows": table.objects(), "row_numbers": table.numbers, "total_budget": budget}


def report_problems(answer: Json, as_json: bool) -> None:
    for problem in answer.get("problems", []):
        style = "red" if problem["severity"] == "error" else "yellow"
        err.print(
            plain(
                f"{problem['severity']} {problem['code']} at {problem['field'] or 'plan'}: {problem['message']}", style
            )
        )
    if not answer.get("valid", "id" in answer):
        if as_json:
            print(json.dumps(answer))
        raise Stop(REFUSED)


def follow(server: Server, path: str, found: Json) -> Json:
    err.print(plain(server.url + found["url"], "dim"))
    pause = 0.02
    try:
        with Progress(console=err, transient=True) as progress:
            bar = progress.add_task("Drawing", total=found.get("rows") or len(found["candidates"]))
            while found["status"] in UNFINISHED:
                time.sleep(pause := min(pause * 1.3, 0.5))
                found = server.call("GET", path)
                ended = sum(one["state"] not in ("waiting", "drawing") for one in found.get("candidates", []))
                progress.update(
                    bar, completed=found.get("rows_done", ended), description=f"{found['budget']['used']:,} tokens"
                )
    except KeyboardInterrupt:
        server.call("POST", f"{path}/cancel")
        raise Stop(INTERRUPTED, "Cancelled.") from None
    return found


def show_run(run: Json) -> None:
    table = Table("Candidate", "Verdict", "Finish", "Text", show_lines=True)
    for one in run["candidates"]:
        text = one["content"] or (json.dumps(one["tool_calls"]) if one["tool_calls"] else one["reason"])
        table.add_row(*(plain(cell or "—") for cell in (str(one["index"]), one["verdict"], one["finish_reason"], text)))
    index = run["selection"]["index"]
    out.print(table, plain(("" if index is None else f"Candidate {index} selected. ") + run["selection"]["reason"]))


def show_batch(server: Server, batch: Json) -> None:
    table = Table("Row", "Prompt", "Selected")
    for _, row in zip(range(SHOWN_ROWS), server.rows(batch["id"]), strict=False):
        choice = (row["run"] or {}).get("selection") or {"index": None, "reason": "Not drawn."}
        text = choice["reason"] if choice["index"] is None else row["run"]["candidates"][choice["index"]]["content"]
        table.add_row(str(row["row"]), plain(excerpt((row["run"] or {}).get("title", ""))), plain(excerpt(text, 200)))
    figures = batch["statistics"]
    out.print(table, f"{figures['winners']:,} of {batch['rows']:,} rows have a winner.")
    for name, rate in (figures["accuracy"] or {}).items():
        if rate:
            out.print(f"Right, {name.replace('_', ' ')}: {rate['share']:.0%} ({rate['low']:.0%} to {rate['high']:.0%})")


def perform(argv: list[str]) -> int:
    options = arguments(argv)
    token = os.environ.get("LINEUP_TOKEN", "").strip()
    if not token or not token.isascii():
        raise Stop(TROUBLE, "Set LINEUP_TOKEN to an API token, from your account page or from `lineup token USER`.")
    server, request = Server(options.url, token), request_for(options)
    found = server.call("POST", "batches/validate" if options.rows else "plans/validate", request)
    report_problems(found, options.json)
    if argv[0] == "check":
        cost = "" if found["reserved_usd"] is None else f" and ${found['reserved_usd']:,.4f}"
        print(json.dumps(found) if options.json else f"Valid. It reserves {found['reserved_tokens']:,} tokens{cost}.")
        return 0
    kind = "batches" if options.rows else "runs"
    report_problems(found := server.call("POST", kind, request), options.json)
    found = follow(server, f"{kind}/{found['id']}", found)
    if options.json:
        print(json.dumps(found | {"results": list(server.rows(found["id"]))} if options.rows else found))
    else:
        if options.rows:
            show_batch(server, found)
        else:
            show_run(found)
        out.print(
            "{status}: {budget[used]:,} tokens used and {budget[held]:,} held, of {budget[reserved]:,}.".format(**found)
        )
    if found["status"] == "paused":
        raise Stop(TROUBLE, f"The batch is paused. {found['pause_reason']}")
    passes = found["statistics"]["any_passed"] if options.rows else found["result"] != "none"
    return 0 if passes else NOTHING_PASSES


def main(argv: list[str]) -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(perform(argv))
    except Stop as stop:
        if stop.message:
            err.print(plain(stop.message, "red"))
        sys.exit(stop.code)
