import json

from playwright.sync_api import expect

from tests.browser.test_pages import compose
from tests.support.processes import SMALL_MODEL, until


def test_a_batch_from_a_file_on_the_local_model(page, site):
    compose(page, site, site.route(None, "transformers", model=SMALL_MODEL), "")
    page.get_by_role("button", name="+ Run over a file of prompts").click()
    page.get_by_label("Or paste them").fill("a,b\n1,2\n3,4\n5,6,7")
    page.get_by_text("Read it another way").click()
    page.get_by_label("Format", exact=True).select_option("comma")
    expect(page.locator("#rows")).to_contain_text("Row 4 has 3 cells")
    page.get_by_label("Format", exact=True).select_option("auto")
    sums = "Question;Answer\n" + "".join(f"What is {number} + 1?;{number + 1}\n" for number in range(1, 7))
    page.get_by_label("A file", exact=True).set_input_files(
        {"name": "sums.csv", "mimeType": "text/csv", "buffer": sums.encode("utf-16")}
    )
    expect(page.locator("#rows")).to_contain_text("sums.csv: 6 rows")
    page.get_by_role("button", name="{{Question}}").click()
    page.get_by_label("Expected answer, to grade").fill("{{answer}}")
    page.get_by_label("Compare it with").select_option("last-number")
    page.get_by_label("Cap per candidate").fill("20")
    page.get_by_label("Seed").fill("1")
    expect(page.locator("#preview")).to_contain_text("What is 1 + 1?")
    page.get_by_role("button", name="Review the batch…").click()
    expect(page.locator("#confirm")).to_contain_text("360 output tokens")
    page.get_by_role("button", name="Try the first 5").click()
    expect(page.get_by_text("5 of 5 rows done")).to_be_visible(timeout=240_000)
    expect(page.locator("#statistics")).to_contain_text("The best possible pick")
    page.get_by_role("link", name="Run the other 1 row…").click()
    page.get_by_role("button", name="Launch 1 row").click()
    expect(page.locator(".result").last).to_contain_text("What is 6 + 1?")
    expect(page.get_by_text("6 of 6 rows done")).to_be_visible(timeout=60_000)
    expect(page.get_by_role("link", name="Run the other")).to_have_count(0)


def test_reviewing_redrawing_and_selecting_again(page, site, engine):
    engine.script = lambda call: call.answer(
        "a", "a", "b", finish="length" if call.prompt == "long" and call.number < 2 else "stop"
    )
    compose(page, site, site.route(engine.url), "{{prompt}}")
    page.get_by_role("button", name="+ Run over a file of prompts").click()
    page.get_by_label("Or paste them").fill("short\nlong")
    expect(page.locator("#rows")).to_contain_text("2 rows")
    page.reload()
    page.get_by_text("Read it another way").click()
    page.get_by_label("Format", exact=True).select_option("comma")
    expect(page.get_by_text("to have them read this way")).to_be_visible()
    page.get_by_role("button", name="Review the batch…").click()
    page.get_by_role("button", name="Launch 2 rows").click()
    expect(page.get_by_text("2 of 2 rows done")).to_be_visible()
    for key in "jjk2":
        page.keyboard.press(key)
    expect(page.locator("#row-1 .chosen")).to_contain_text("2 · ✓ selected")

    page.get_by_role("link", name="No winner 1").click()
    page.get_by_role("link", name="Redraw these 1…").click()
    page.get_by_label("Cap per candidate").fill("900")
    page.get_by_role("button", name="Update").click()
    page.get_by_role("button", name="Redraw with a cap of 900").click()
    expect(page.get_by_text("2 with a winner")).to_be_visible()

    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="Select again…").click()
    # Until the page has loaded, nothing listens to its inputs.
    page.wait_for_url("**/reselect")
    page.get_by_label("Rank survivors by").select_option("manual")
    page.get_by_role("button", name="Select every row again").click()
    expect(page.get_by_text("1 with a winner")).to_be_visible()
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Winners").click()
    assert json.loads(download.value.path().read_text())["messages"][-1]["content"] == "b" and len(engine.calls) == 3


def test_a_plan_goes_out_and_comes_back_in(page, site, engine):
    compose(page, site, site.route(engine.url), "Round trip")
    page.get_by_text("Import or export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download this plan").click()
    assert site.api.post("plans/validate", content=download.value.path().read_bytes()).json()["valid"]
    page.get_by_label("Message").fill("Something else")
    page.keyboard.press("Escape")
    page.get_by_text("Import or export").click()
    page.locator("#import-text").fill("{oops")
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Fill the page").click()
    expect(page.locator("#import-errors")).to_contain_text("not JSON")
    page.get_by_label("A plan file").set_input_files(download.value.path())
    page.get_by_role("button", name="Fill the page").click()
    expect(page.get_by_label("Message")).to_have_value("Round trip")
    page.get_by_label("Cap per candidate").fill("lots")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Round trip")
    expect(page.get_by_label("Cap per candidate")).to_have_value("lots")
    assert engine.calls == []


def test_running_again_elsewhere_tagging_searching_and_comparing(page, site, engine):
    first, elsewhere = (
        site.run(site.route(engine.url), "A quokka question"),
        site.route(engine.url, "ollama", name="an ollama", model="other"),
    )
    page.goto(f"{site.url}/runs/{first['id']}")
    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name=f"Run again on {elsewhere}").click()
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#changes")).to_contain_text("route.model")
    page.get_by_text("More", exact=True).click()
    page.get_by_label("Tags").fill("marsupial")
    page.get_by_role("button", name="Save tags").click()
    page.get_by_role("link", name="marsupial").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    until(lambda: len(site.api.get("runs?q=quokka").json()["items"]) == 2)
    page.goto(f"{site.url}/runs")
    page.get_by_role("searchbox").fill("quokka")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(2)
    for box in page.locator("tbody input").all():
        box.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".candidate")).to_have_count(6)
