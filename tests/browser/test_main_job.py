"""From a first start to candidates of a real model, in a real browser."""

import os

import pytest
from playwright.sync_api import expect

from tests.support.processes import SMALL_MODEL

ENGINES = ["local", *(["real"] if "LINEUP_TEST_ENGINE" in os.environ else [])]


@pytest.mark.parametrize("where", ENGINES)
def test_fix_launch_read_and_branch(blank, install, where):
    page, site = blank, install().serve()
    page.goto(site.setup_link())
    page.get_by_label("Username").fill("first")
    page.get_by_label("Password").fill("correct horse battery")
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_label("Message")).to_have_value("Write a one-sentence slogan for a coffee shop on the Moon.")

    if where == "local":
        page.goto(f"{site.url}/routes/1")
        page.get_by_label("Model", exact=True).fill(SMALL_MODEL)
    else:
        kind, url, model = os.environ["LINEUP_TEST_ENGINE"].split()
        page.goto(f"{site.url}/routes/new?kind={kind}")
        page.get_by_label("Name", exact=True).fill("a real engine")
        page.get_by_label("Address").fill(url)
        page.get_by_label("Default cap").fill("128")
        page.get_by_role("button", name="List the server's models").click()
        page.get_by_role("button", name=model).click()
    page.get_by_role("button", name="Save route").click()
    page.wait_for_url("**/routes")
    page.locator("td").get_by_role("link", name="Plan").first.click()

    page.get_by_label("Seed").fill("4")
    page.get_by_label("Total budget").fill("300")
    expect(page.locator("[data-input=total_budget] .problem")).to_contain_text("84 more than the budget")
    page.get_by_role("button", name="Raise budget to 384").click()
    expect(page.locator(".problem")).to_have_count(0)
    page.get_by_role("button", name="Launch").dblclick()

    expect(page.locator(".choice")).to_contain_text("selected.", timeout=240_000)
    assert len(set(page.locator("[data-view=raw]").all_text_contents())) == 3
    expect(page.locator("#receipts")).to_contain_text("✓ 3 of 3 arrived")
    expect(page.locator("#receipts .no")).to_have_count(0)
    assert site.api.get("runs/2").status_code == 404

    page.get_by_label("Confidence").check()
    page.locator("#candidate-0 .tokens span").nth(3).click()
    page.locator("#popover a:not(.picked)").first.click()
    prefill = page.get_by_label("Start of the answer").input_value()
    assert prefill and not site.read(1)["candidates"][0]["content"].startswith(prefill)
    page.get_by_label("Cap per candidate").fill("12")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#receipts")).to_contain_text("3 of 3 arrived", timeout=60_000)
    expect(page.get_by_role("link", name="run 1", exact=True)).to_be_visible()
    assert all(
        text.startswith(prefill) and text != prefill for text in page.locator("[data-view=raw]").all_text_contents()
    )
