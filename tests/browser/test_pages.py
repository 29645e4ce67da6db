import re

from playwright.sync_api import expect

from tests.support.engine import Drop, chunk, token, usage
from tests.support.people import route_id
from tests.support.processes import until
from tests.system.test_recovery import gated


def compose(page, site, route, prompt="Hello"):
    page.goto(f"{site.url}/?route={route}")
    page.get_by_label("Message").fill(prompt)


def show(page, site, run):
    page.goto(f"{site.url}/runs/{run['id']}")


def test_typing_keeps_focus_and_inputs_follow_the_route(page, site, engine):
    hosted = site.route(engine.url, "zai", model="glm-5.2", api_key="sk-0123456789")
    compose(page, site, site.route(engine.url), "")
    page.get_by_label("Message").press_sequentially("A slow typist", delay=140)
    expect(page.locator("#preview")).to_contain_text("A slow typist")
    expect(page.get_by_label("Message")).to_be_focused()
    expect(page.get_by_label("Token alternatives")).to_have_attribute("placeholder", "5")

    page.get_by_label("Route", exact=True).select_option(hosted)
    page.get_by_label("One more").click()
    expect(page.get_by_label("Total budget")).to_have_attribute("placeholder", "16,384")
    expect(page.locator("#review")).to_contain_text(re.compile(r"4 requests ·\s+at most \$0\.07"))
    expect(page.locator(".problem")).to_have_count(0)
    page.get_by_text("Thinking, format, tools and limits").click()
    page.get_by_label("Thinking", exact=True).select_option("true")
    page.get_by_role("button", name="Cap at 32,768").click()
    expect(page.get_by_label("Total budget")).to_have_attribute("placeholder", "131,072")

    page.get_by_role("button", name="Copy as curl").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.count("curl -N") == 4 and "$API_KEY" in copied and "sk-0123456789" not in copied


def test_checks_and_turns_are_composed_validated_and_saved(page, site, engine):
    compose(page, site, site.route(engine.url))
    page.get_by_role("button", name="+ System message").click()
    page.keyboard.type("Be brief.")
    page.get_by_text("+ Check").click()
    page.get_by_role("button", name="Match a JSON Schema").click()
    page.keyboard.type('{"$ref": "https://example.com/s"}')
    expect(page.locator(".check .problem")).to_contain_text("refers to")
    page.locator(".check textarea").fill('{"type": "object"}')
    expect(page.locator(".problem")).to_have_count(0)
    page.get_by_text("Saved plans").click()
    page.get_by_label("Save this plan as").fill("Triage")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("heading", name="Triage")).to_be_visible()
    page.keyboard.press("Control+Enter")
    expect(page.locator(".choice")).to_contain_text("No candidate passes")
    assert [message["content"] for message in engine.calls[0].body["messages"]] == ["Be brief.", "Hello"]
    page.get_by_role("button", name="Show").first.click()
    expect(page.locator("#candidate-0 mark")).to_be_visible()

    page.get_by_role("button", name="Run again").click()
    until(lambda: len(engine.calls) == 2)
    assert engine.calls[0].body["seed"] != engine.calls[1].body["seed"]


def test_a_lost_connection_or_sign_in_says_so_and_keeps_the_draft(page, site, engine):
    compose(page, site, site.route(engine.url))
    page.context.set_offline(True)
    page.get_by_label("Message").fill("Precious")
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    page.context.set_offline(False)
    page.context.clear_cookies(name="lineup_session")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("Precious")


def test_a_draft_outlives_a_reload(page, site, engine):
    compose(page, site, site.route(engine.url), "Precious")
    page.get_by_role("button", name="+ System message").click()
    page.keyboard.type("Be brief.")
    page.get_by_label("Cap per candidate").fill("77")
    page.reload()
    expect(page.locator("#preview")).to_contain_text(re.compile("Be brief.*Precious.*77", re.S))
    page.get_by_role("button", name="Start afresh").click()
    expect(page.get_by_label("Cap per candidate")).to_have_value("")


def test_a_reload_picks_up_mid_stream(page, site, engine):
    gate = gated(engine)
    show(page, site, {"id": site.launch(site.route(engine.url), count=1)})
    for _ in range(2):
        expect(page.locator("[data-field=content]")).to_have_text("So far")
        page.reload()
    gate.set()
    expect(page.locator("[data-view=text]")).to_have_text("So far, so good")
    expect(page.locator(".choice")).to_contain_text("Candidate 0 selected")


def test_a_models_text_stays_text(page, site, engine):
    hostile = f"<script>alert(1)</script> ![x]({engine.url}/pixel) [y](javascript:alert(1))"
    hostile += "\n\n```python\nimport os\n```\n\n|a|\n|-:|\n|b|"
    engine.script = lambda call: call.answer(hostile)
    show(page, site, site.run(site.route(engine.url), "<img src=x>", count=1))
    expect(page.locator(".prose")).to_contain_text("<script>alert(1)</script>")
    expect(page.locator(".prose .kn")).to_have_text("import")
    expect(page.locator("main :is(img, script, a[href^=javascript])")).to_have_count(0)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == hostile


def test_a_cap_spent_on_thinking_offers_a_rerun_that_fits(page, site, engine):
    counted = {"usage": usage(100)["usage"] | {"completion_tokens_details": {"reasoning_tokens": 100}}}
    engine.script = lambda call: call.stream(chunk(reasoning="Hmm", finish="length"), counted)
    show(page, site, site.run(site.route(engine.url, max_cap=9000), count=1, total_budget=100))
    expect(page.locator(".candidate")).to_contain_text("100 of the 100-token cap went to thinking")
    page.get_by_role("link", name="Rerun with a cap of 9,000").click()
    expect(page.locator("#review")).to_contain_text("ready")
    expect(page.get_by_label("Cap per candidate")).to_have_value("9000")


def test_the_token_view(page, site, engine):
    entries = [
        token('{"a": "', -0.01),
        token("春", -0.8, ("夏", -0.7), ("春", -0.8)),
        token('", "b": ', -9999),
        token("7", -5, ("1", -0.1)),
        token("}"),
    ]
    engine.script = lambda call: call.stream(
        chunk("".join(one["token"] for one in entries), 0, "stop", entries), usage(5)
    )
    show(page, site, site.run(site.route(engine.url), count=1, logprobs=True, top_logprobs=2))
    page.get_by_label("Confidence").check()
    view, popover = page.locator("[data-view=confidence]"), page.locator("#popover")
    expect(view).to_contain_text("covers 55% of the answer")
    expect(page.locator("#meaning")).to_contain_text("raw, before temperature")
    expect(view.locator(".strip")).to_be_visible()
    view.locator(".p2").hover()
    expect(popover.locator(".alternative")).to_have_text(["夏50%", "✓春45%"])
    view.get_by_role("button", name="b 0.7%").click()
    expect(popover.locator(".alternative")).to_have_text(["190%", "✓70.7%"])
    expect(popover).to_contain_text("not among")
    page.keyboard.press("ArrowLeft")
    expect(popover).to_contain_text("unavailable")
    for key in ("ArrowLeft", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("Start of the answer")).to_have_value('{"a": "夏')


def test_diffs_and_folded_duplicates(page, site, engine):
    texts = ["the red fox", "the quick fox", '{"a": 1, "b": 2}', '{"b": 2, "a": 3}', *["the red fox"] * 12]
    engine.script = lambda call: call.answer(*texts)
    show(page, site, site.run(site.route(engine.url, max_candidates=16), count=16))
    expect(page.locator(".candidate:visible")).to_have_count(4)
    expect(page.locator("#candidate-0")).to_contain_text("× 13 identical")
    page.get_by_label("Fold 12 duplicates").uncheck()
    expect(page.locator(".candidate:visible")).to_have_count(16)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1440
    page.get_by_label("Diff").check()
    expect(page.locator("#diff :is(del, ins)")).to_have_text(["red", "quick"])
    page.locator("#diff-left").select_option("2")
    expect(page.locator("#diff h3").first).to_have_text("Candidate 2")
    page.locator("#diff-right").select_option("3")
    expect(page.locator("#diff td :is(del, ins)")).to_have_text(["1", "3"])


def test_a_blind_override_and_another_policy(page, site, engine):
    engine.script = lambda call: call.answer("plain", "plain", "witty")
    show(page, site, site.run(site.route(engine.url)))
    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="Choose blind…").click()
    expect(page.locator("form.stack")).not_to_contain_text("Candidate")
    page.locator(".candidate", has_text="witty").get_by_label("This one").check()
    page.get_by_label("Why").fill("It made me laugh")
    page.get_by_role("button", name="Record my choice").click()
    expect(page.locator(".choice")).to_contain_text(
        re.compile(r"chose candidate 2, blind.*automatic result: candidate 0", re.S)
    )

    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="Try another policy…").click()
    # Until the page has loaded, nothing listens to its inputs.
    page.wait_for_url("**/policy")
    page.get_by_label("Rank survivors by").select_option("vote")
    expect(page.locator("#review")).to_contain_text("2 of 3 votes")
    page.get_by_role("button", name="Put it on the record").click()
    expect(page.locator("#decisions")).to_contain_text("tried vote")
    assert len(engine.calls) == 1


def test_reconciling_singly_and_in_bulk(page, site, engine):
    async def drop(call):
        raise Drop

    engine.script = drop
    run = site.run(site.route(engine.url, "openai"))
    show(page, site, run)
    page.get_by_role("link", name="3 attempts to reconcile").click()
    expect(page.locator("tbody")).to_contain_text(run["attempts"][0]["id"])
    page.get_by_label("Billed output tokens").first.fill("4O")
    page.get_by_role("button", name="Billed", exact=True).first.click()
    expect(page.get_by_role("alert").filter(has_text="whole number")).to_be_visible()
    expect(page.get_by_label("Billed output tokens").first).to_have_value("4O")
    page.get_by_label("Billed output tokens").first.fill("4000")
    page.get_by_role("button", name="Billed", exact=True).first.click()
    page.get_by_label("really billed more").check()
    page.get_by_role("button", name="Billed", exact=True).first.click()
    expect(page.locator("tbody tr")).to_have_count(2)
    show(page, site, run)
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("link", name="3 attempts to reconcile").click()
    page.get_by_label("Billed output tokens").first.fill("40")
    page.get_by_role("button", name="Billed", exact=True).first.click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_label("Tick all").check()
    page.get_by_role("button", name="Not billed").last.click()
    expect(page.locator(".budget")).to_contain_text("40 used0 held · 260 released")
    page.goto(f"{site.url}/team/audit")
    expect(page.locator("tbody")).to_contain_text("billed, 0 in and 4,000 out → held")


def test_adding_a_metered_route_asks_for_a_limit_and_keeps_the_typed_key(page, site, engine):
    engine.pages["/v1/models"] = {"data": [{"id": "big"}, {"id": "small"}]}
    page.goto(f"{site.url}/routes/new")
    page.get_by_role("link", name="Other OpenAI-style server").click()
    page.get_by_label("Name", exact=True).fill("from the page")
    page.get_by_label("Address").fill(engine.url)
    page.get_by_label("API key").fill("sk-typed-once")
    page.get_by_role("button", name="List the server's models").click()
    page.get_by_role("button", name="small").click()
    page.get_by_role("button", name="Save route").click()
    expect(page.get_by_text("Set a monthly limit")).to_be_visible()
    page.get_by_label("Output tokens a month").fill("5000")
    page.get_by_role("button", name="Save route").click()
    expect(page.get_by_text("0 of 5,000 tokens")).to_be_visible()
    site.run("from the page")
    assert (engine.calls[0].headers["authorization"], engine.calls[0].body["model"]) == (
        "Bearer sk-typed-once",
        "small",
    )


def test_a_long_answer_is_tinted_as_it_is_reached(page, site, engine):
    entries = [token(f"word{at}" + " \n"[at % 50 == 49], -6 if at == 2900 else -0.01) for at in range(3000)]
    engine.script = lambda call: call.stream(
        chunk("".join(one["token"] for one in entries), 0, "stop", entries), usage(3000)
    )
    show(page, site, site.run(site.route(engine.url), count=1, max_tokens=3000, logprobs=True))
    page.get_by_label("Confidence").check()
    page.get_by_role("button", name="word2900").click()
    expect(page.locator(".tokens .p3.current")).to_be_in_viewport()
    page.locator(".answer").evaluate("answer => answer.scrollTop = answer.scrollHeight / 2")
    page.wait_for_function("() => document.querySelectorAll('.tokens span').length > 1000")


def test_a_route_that_has_gone_is_never_swapped_for_another(page, site, engine):
    judge, drawing = site.route(engine.url), site.route(engine.url)
    run = site.run(drawing, selection={"rank_by": "judge", "judge": {"route": judge}})
    page.goto(f"{site.url}/")
    page.get_by_label("Route", exact=True).select_option(judge)
    site.api.patch(f"routes/{route_id(site, judge)}", json={"enabled": False})
    page.reload()
    expect(page.locator("#review")).to_contain_text(f"There is no route “{judge}”")
    page.goto(f"{site.url}/runs/{run['id']}/edit")
    page.get_by_label("Message").fill("Edited")
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_label("Judge's route")).to_have_value(judge)
    expect(page.locator("#review")).to_contain_text(f"There is no route “{judge}”")


def test_an_edit_after_a_lost_launch_takes_a_second_press(page, site, engine):
    compose(page, site, site.route(engine.url), "First")
    # A review that answered after the lost launch would take the notice away.
    expect(page.locator("#preview")).to_contain_text("First")
    page.route("**/launch", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    page.get_by_label("Message").fill("Second")
    expect(page.locator("#preview")).to_contain_text("Second")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#review")).to_contain_text("already launched")
    page.get_by_role("button", name="Launch").click()
    expect(page.locator(".choice")).to_contain_text("selected")
    assert sorted(call.prompt for call in engine.calls) == ["First", "Second"]


def test_a_problem_names_its_input_once(page, site, engine):
    compose(page, site, site.route(engine.url))
    page.get_by_label("Temperature").fill("hot")
    expect(page.locator(".problem p")).to_have_text(["This must be a number.", "Temperature: This must be a number."])


def test_long_names_do_not_widen_a_phones_page(page, site, engine):
    name = site.route(engine.url, name="n" * 60, model="m" * 120)
    one, other = (site.run(name, "p" * 300)["id"] for _ in range(2))
    page.set_viewport_size({"width": 390, "height": 800})
    for url in (
        f"/runs/{one}",
        f"/runs/compare?run={one}&run={other}",
        f"/routes/{route_id(site, name)}/probe",
        "/runs",
        "/usage",
        "/routes",
    ):
        page.goto(site.url + url)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, url
