import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.people import admin_of
from tests.support.processes import program

expect.set_options(timeout=15_000)


# Per module, because Playwright's event loop would otherwise still be running in the next one's tests.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture
def blank(browser):
    """A page that fails its test on any script error or breach of the content security policy."""
    context = browser.new_context(
        viewport={"width": 1440, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    )
    faults = []
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield context.new_page()
    context.close()
    assert faults == []


@pytest.fixture
def page(blank, site):
    """Signed in as an admin."""
    blank.context.add_cookies(
        [{"name": name, "value": value, "url": site.url} for name, value in admin_of(site).cookies.items()]
    )
    return blank
