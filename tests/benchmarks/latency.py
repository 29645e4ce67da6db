"""What a person waits for: launches, tokens, validation and the run page, idle and under load."""

import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
from playwright.sync_api import sync_playwright

from tests.benchmarks.engine import words
from tests.benchmarks.rig import megabytes, ms, p95, repeated, rig, sampled, say, seconds, thrice
from tests.support.people import admin_of
from tests.support.processes import program, until

CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
# Each token is the time at which the engine sent it.
WATCH = """() => {
  window.delays = [];
  const seen = new Set();
  new MutationObserver(() => {
    for (const sent of document.querySelector("[data-field=content]")?.textContent.match(/\\d+\\.\\d{4}/g) ?? []) {
      if (!seen.has(sent) && sent > window.since) delays.push(Date.now() / 1000 - sent);
      seen.add(sent);
    }
  }).observe(document.body, { subtree: true, childList: true });
  window.since = Date.now() / 1000;
}"""


@contextmanager
def browser(site):
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        )
        page = chromium.new_page(viewport={"width": 1440, "height": 900})
        page.context.add_cookies(
            [{"name": name, "value": value, "url": site.url} for name, value in admin_of(site).cookies.items()]
        )
        yield page


def token_delays(bench, page, clock):
    delays = []
    for _ in range(3):
        page.goto(f"{bench.site.url}/runs/{bench.site.launch(clock, count=1)}")
        page.evaluate(WATCH)
        page.wait_for_selector(".choice:not(.live)")
        delays += page.evaluate("delays")
    return ms(p95(delays))


@contextmanager
def viewers(site, run, count):
    def watch(stream):
        try:
            for _ in stream.iter_raw():
                pass
        except httpx.HTTPError:
            return

    with (
        httpx.Client(
            cookies=admin_of(site).cookies, trust_env=False, timeout=None, limits=httpx.Limits(max_connections=None)
        ) as client,
        ExitStack() as streams,
    ):
        for _ in range(count):
            stream = streams.enter_context(client.stream("GET", f"{site.url}/runs/{run}/events"))
            threading.Thread(target=watch, args=[stream], daemon=True).start()
        yield


def responses():
    with rig() as bench:
        site, admin = bench.site, admin_of(bench.site)
        instant, clock = bench.route("instant"), bench.route("clock")
        typed = {"route": instant, "count": 4, "turn.0.role": "user", "turn.0.content": " ".join(words(60))}

        def to_engine():
            bench.ledger()
            started = time.time()
            site.run(instant, count=1)
            return bench.ledger()["arrivals"][0] - started

        say("Launch to request at the engine, p95", ms(p95([to_engine() for _ in range(41)][1:])))
        say("Live validation, p95", ms(repeated(lambda: admin.submit("/plan/review", **typed))))
        huge = typed | {"turn.0.content": " ".join(words(170_000))[: 2**20]}
        say("Live validation, 1 MB prompt, p95", ms(repeated(lambda: admin.submit("/plan/review", **huge), 10)))
        with browser(site) as page:
            say("Token at the engine to token in the browser, p95", token_delays(bench, page, clock))
            # One at a time, so that the watched run streams for as long as the measurement takes.
            watched = site.launch(bench.route("clock", 1, max_candidates=16), count=16, strategy="repeated")
            with viewers(site, watched, 100):
                say("  with 100 viewers of another live run", token_delays(bench, page, clock))
            site.api.post(f"runs/{watched}/cancel")

        batch = bench.start_batch(instant, 50_000)
        until(lambda: bench.api.get(f"batches/{batch}").json()["rows_done"] > 100)
        say(
            "During a full-speed batch: live validation, p95",
            ms(repeated(lambda: admin.submit("/plan/review", **typed))),
        )
        started = []
        say(
            "During a full-speed batch: launch, p95",
            ms(repeated(lambda: started.append(site.launch(clock, count=1)), 20)),
        )
        say(
            "During a full-speed batch: cancel, p95",
            ms(repeated(lambda: site.api.post(f"runs/{started.pop()}/cancel"), 20)),
        )


def large_run():
    with rig() as bench, browser(bench.site) as page:
        site, route = bench.site, bench.route("large", max_candidates=16)
        options = {"max_tokens": 8192, "strategy": "repeated", "total_budget": 10**6}
        run = site.run(route, count=4, logprobs=True, top_logprobs=20, **options)
        admin, url = admin_of(site), f"/runs/{run['id']}"

        def readable():
            page.goto(site.url + url)
            page.wait_for_selector("#candidate-3 .prose")

        def tinted():
            readable()
            return seconds(
                lambda: (
                    page.get_by_label("Confidence").check(),
                    page.wait_for_function("() => document.querySelectorAll('.tokens').length == 4"),
                )
            )

        say("Run page, 4 × 8,192 tokens × 20 alternatives: readable", ms(thrice(lambda: seconds(readable))))
        say("  token view", ms(thrice(tinted)))
        page.wait_for_load_state("networkidle")
        hover = """async (at) => {
          const started = performance.now();
          document.querySelectorAll(".tokens span")[at].dispatchEvent(new PointerEvent("pointermove", { bubbles: true }));
          await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
          return (performance.now() - started) / 1000;
        }"""
        say("  hover to the next frame, p95", ms(p95([page.evaluate(hover, at) for at in range(1, 30)])))
        replies = sum(len(admin.get(f"{url}/attempts/{one['id']}/reply").content) for one in run["attempts"])
        site.api.delete(f"runs/{site.run(bench.route('instant'))['id']}")
        stored = (site.folder / "data/lineup.sqlite3").stat().st_size
        say("  database size, as a share of the replies", f"{stored / replies:.0%} of {replies / 2**20:.0f} MB")

        url = f"runs/{site.run(route, count=16, **options)['id']}"
        say(
            "Consensus over 16 × 8,192 tokens",
            ms(thrice(lambda: seconds(lambda: site.api.post(f"{url}/trials", json={})))),
        )
        say("Diff of two of them", ms(thrice(lambda: seconds(lambda: admin.get(f"/{url}/diff")))))
        with again_and_again(lambda: (site.api.post(f"{url}/trials", json={}), admin.get(f"/{url}/diff"))):
            say("  another stream's tokens meanwhile, p95", token_delays(bench, page, bench.route("clock")))


@contextmanager
def again_and_again(action):
    over = threading.Event()

    def work():
        while not over.is_set():
            action()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def audience():
    with rig(postgres=True, workers=1) as bench, browser(bench.site) as page:
        site, clock = bench.site, bench.route("clock")
        watched = site.launch(bench.route("clock", 1, max_candidates=16), count=16, strategy="repeated")
        with viewers(site, watched, 100), sampled(site, CONNECTIONS) as counts:
            delay = token_delays(bench, page, clock)
        say("PostgreSQL, 100 viewers: token to browser, p95", f"{delay}, on {max(counts)} connections at most")


def footprint():
    with rig() as bench:
        site = bench.site

        def start():
            site.close()
            return seconds(lambda: httpx.get(f"{site.serve().url}/sign-in", trust_env=False).raise_for_status())

        say("Start to first page", f"{thrice(start):.2f} s")
        say("Memory, idle", f"{megabytes(site.server)} MB")
        batch = bench.finish_batch(bench.start_batch(bench.route("instant"), 10_000))
        with bench.api.stream("GET", f"batches/{batch['id']}/export") as export:
            assert sum(data.count(b"\n") for data in export.iter_bytes()) == 10_000
        say("Memory, peak over a 40,000-candidate batch and its export", f"{megabytes(site.server, 'VmHWM')} MB")
