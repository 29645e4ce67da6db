"""How time grows with the size of the history, and with the size of the job."""

import csv
import io
import json
from contextlib import contextmanager
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import openpyxl

from tests.benchmarks.engine import WORDS
from tests.benchmarks.rig import in_turns, ms, p95, rig, rows, say, seconds
from tests.support.people import admin_of
from tests.support.processes import until

UNINDEXED = "print(Run.objects.filter(indexed=False).count())"
PAGES = {
    "History": "/runs",
    "Search, a word in every run": "/runs?q=priority",
    "Search, a rare word": f"/runs?q={WORDS[2000]}",
    "Search, no match": "/runs?q=zzzzzz",
    "Filter by member": "/runs?member=admin",
    "Filter by status, no match": "/runs?status=failed",
    "Filter by result, no match": "/runs?result=none",
    "Filter by date": f"/runs?since={date.today() - timedelta(days=200)}&until={date.today()}",
    "Filter by date, long ago": f"/runs?until={date.today() - timedelta(days=50)}",
    "Batch": "/batches/1",
    "Batch, filtered": "/batches/1?filter=disagreement&after=2000",
    "Usage": "/usage",
}


@contextmanager
def filled(postgres, copies):
    """An admin of a site with 10,000 candidates, and so many copies of them."""
    with rig(postgres=postgres) as bench:
        site, admin = bench.site, admin_of(bench.site)
        bench.finish_batch(bench.start_batch(bench.route("instant"), 2500, stream=False))
        # So that the history has a full page at both sizes.
        singles = bench.route("instant")
        for _ in range(60):
            site.run(singles, count=1)
        until(lambda: site.command("shell", "-v0", "-c", UNINDEXED).stdout == "0\n")
        site.server.terminate()
        site.server.wait()
        site.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        site.command("shell", "-v0", "-c", f"from tests.benchmarks.inflate import inflate; inflate({copies})")
        site.serve()
        yield admin


def load(admin, url):
    return seconds(lambda: admin.get(url).raise_for_status())


def history():
    for name, postgres in (("SQLite", False), ("PostgreSQL", True)):
        with filled(postgres, 0) as small, filled(postgres, 99) as large:
            for page, url in PAGES.items():
                # In turns, after one load each to warm them.
                _, *turns = [(load(small, url), load(large, url)) for _ in range(41)]
                few, many = map(p95, zip(*turns, strict=True))
                say(f"{name}: {page}, p95", f"{ms(few)} at 10,000; {ms(many)} at 1,000,000")


def files(table):
    text, book, saved = io.StringIO(), openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    for cells in [list(table[0]), *(list(row.values()) for row in table)]:
        csv.writer(text).writerow(cells)
        sheet.append(cells)
    book.save(saved)
    return {
        "csv": text.getvalue().encode(),
        "jsonl": "\n".join(map(json.dumps, table)).encode(),
        "xlsx": saved.getvalue(),
    }


def large_jobs(bench, count):
    admin, timings = admin_of(bench.site), {}
    for suffix, data in files(rows(count)).items():
        upload = {"files": {"file": (f"rows.{suffix}", data)}, "headers": {"X-CSRFToken": admin.cookies["lineup_csrf"]}}
        timings[f"Upload, {suffix}"] = seconds(
            lambda upload=upload: admin.post("/plan/rows", **upload).text.index(f"{count:,} rows")
        )
    body, started = bench.batch_body(bench.route("paced", 1, input_price=1, output_price=1), count), []
    timings["Admission"] = seconds(
        lambda: started.append(bench.api.post("batches", json=body).raise_for_status().json()["id"])
    )
    timings["Cancel"] = seconds(lambda: bench.api.post(f"batches/{started[0]}/cancel").raise_for_status())
    return timings


def finished_jobs(bench, count):
    """Returns the timings of making a batch, and the batch."""
    site, timings = bench.site, {}
    body = bench.batch_body(bench.route("instant"), count)
    (site.folder / "plan.json").write_text(json.dumps(body["plan"]))
    (site.folder / "rows.csv").write_bytes(files(body["rows"])["csv"])
    site.env |= {"LINEUP_URL": site.url, "LINEUP_TOKEN": site.api.headers["authorization"].split()[1]}
    for verb in ("check", "run"):
        timings[f"lineup {verb} --rows"] = seconds(partial(site.command, verb, "plan.json", "--rows", "rows.csv"))
    return timings, bench.api.get("batches").json()["items"][0]["id"]


def export(bench, name, batch):
    return seconds(lambda: bench.api.get(f"batches/{batch}/export?format={name}").raise_for_status())


def select_again(bench, batch):
    bench.api.post(f"batches/{batch}/reselect", json={}).raise_for_status()
    bench.finish_batch(batch)


def both(name, count, usual, tenfold):
    say(name, f"{usual:.2f} s for {count:,} rows; {tenfold:.2f} s for {10 * count:,}")


def features():
    with rig() as bench:
        usual, tenfold = large_jobs(bench, 10_000), large_jobs(bench, 100_000)
        for name in usual:
            both(name, 10_000, usual[name], tenfold[name])
        (usual, few), (tenfold, many) = finished_jobs(bench, 500), finished_jobs(bench, 5000)
        for name in usual:
            both(name, 500, usual[name], tenfold[name])
        for name in ("jsonl", "csv", "answers", "winners", "pairs"):
            both(f"Export, {name}", 500, *in_turns(5, *(partial(export, bench, name, one) for one in (few, many))))
        both("Select again", 500, *(seconds(partial(select_again, bench, one)) for one in (few, many)))
        both(
            "Delete",
            500,
            *(seconds(lambda one=one: bench.api.delete(f"batches/{one}").raise_for_status()) for one in (few, many)),
        )
