"""Roles, secrets, allowances and probes, through the pages."""

import re

import httpx
import pytest
from django.urls import URLResolver, get_resolver

from tests.support.engine import Drop, chunk, token, usage
from tests.support.people import PASSWORD, Person, admin_of, link_in, route_id
from tests.support.processes import plan, until
from tests.system.test_batches import ended

KEY, HEADER = "sk-live-0123456789abcdef", "tenant-9876543210"
ROLES = ["stranger", "viewer", "member", "owner", "admin"]
# Every URL's name, and the least role that it lets in: one role, or one for each method.
LEAST = {
    **dict.fromkeys(["compare", "run-export", "batches", "batch", "batch-export"], "viewer"),
    **dict.fromkeys(["plan-rows", "plan-export", "plan-import", "run-mark", "batch-confirm", "batch-edit"], "member"),
    **dict.fromkeys(
        [f"batch-{name}" for name in ("pause", "resume", "cancel", "delete", "redraw", "reselect", "rest")], "owner"
    ),
    **dict.fromkeys(["healthz", "sign-in", "join", "api:openapi-json"], "stranger"),
    **dict.fromkeys(
        ["plan", "routes", "runs", "run", "run-events", "run-diff", "run-tokens", "receipt", "raw-reply"], "viewer"
    ),
    **dict.fromkeys(["usage", "reconcile", "account", "token-revoke", "sign-out"], "viewer"),
    **dict.fromkeys(["plan-review", "plan-requests", "plan-download", "plan-save", "launch", "token-add"], "member"),
    **dict.fromkeys(["run-again", "run-edit", "run-branch", "run-override", "run-trial"], "member"),
    **dict.fromkeys(["run-cancel", "run-delete", "run-replace", "attempt-reopen", "plan-delete"], "owner"),
    **dict.fromkeys(
        ["route-add", "route-edit", "route-archive", "route-models", "probe", "team", "audit", "people"], "admin"
    ),
    **dict.fromkeys(
        ["person", "person-reset", "invite", "invite-withdraw", "profile-add", "profile-edit", "profile-delete"],
        "admin",
    ),
}
API_LEAST = {
    "get": "viewer",
    **dict.fromkeys(["post plans/validate", "post batches/validate"], "viewer"),
    **dict.fromkeys(["post batches", "post rows", "patch runs/{pk}"], "member"),
    **dict.fromkeys(
        [f"post batches/{{pk}}/{name}" for name in ("pause", "resume", "cancel", "redraw", "reselect")], "owner"
    ),
    "delete batches/{pk}": "owner",
    **dict.fromkeys(["post runs", "post runs/{pk}/override", "post runs/{pk}/trials"], "member"),
    **dict.fromkeys(
        ["delete runs/{pk}", "post runs/{pk}/cancel", "post runs/{pk}/candidates/{index}/replace"], "owner"
    ),
    "post runs/{pk}/attempts/{uid}/reconcile": "owner",
    "post runs/{pk}/attempts/{uid}/reopen": "owner",
    **dict.fromkeys(["post routes", "patch routes/{pk}"], "admin"),
}
BODIES = {
    "post batches/{pk}/redraw": {"filter": "disagreement"},
    "post routes": {"name": "x", "kind": "x", "model": "x"},
    "post runs/{pk}/override": {"index": 0, "note": "x"},
    "post runs/{pk}/attempts/{uid}/reconcile": {"billed": False},
}


def pages(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if not isinstance(pattern, URLResolver):
            yield pattern.name, f"/{prefix}{pattern.pattern}"
        elif not pattern.namespace:
            yield from pages(pattern.url_patterns, prefix + str(pattern.pattern))


@pytest.fixture(scope="module")
def people(site):
    admin = admin_of(site)
    return {"stranger": Person(site), "admin": admin} | {
        name: admin.invite("viewer" if name == "viewer" else "member") for name in ("viewer", "member", "owner")
    }


async def second_drops(call):
    if call.body["seed"] == 1:
        raise Drop
    await call.stream(chunk("a", 0, "stop", [token("a")]), usage(1))


def test_every_url_as_every_role(site, engine, people):
    engine.script = second_drops
    name, owners_api = site.route(engine.url, "openai"), people["owner"].api()
    # A viewer cannot make a token, but keeps one from before a change of role.
    demoted = people["admin"].invite("member")
    apis = {"viewer": demoted.api(), "member": people["member"].api(), "owner": owners_api, "admin": site.api}
    apis["stranger"] = httpx.Client(base_url=site.api.base_url, trust_env=False)
    people["admin"].submit(f"/team/people/{people['admin'].id_of(demoted)}", role="viewer", is_active="on")

    def fresh_run():
        run = site.finished(owners_api.post("runs", json=plan(name, sampling={"seed": 0})).json()["id"])
        rows = {"plan": plan(name, "{{a}}", count=1), "rows": [{"a": "a"}], "total_budget": 100}
        batch = ended(site, owners_api.post("batches", json=rows).json()["id"])
        ids = {"runs": run["id"], "batches": batch["id"], "other": run["id"], "index": 1}
        return ids | {"uid": run["attempts"][1]["id"], "token": "none", "name": "json"}

    for role in ROLES:
        client, values = people[role], fresh_run()
        saving = {
            "save_name": role,
            "save_shared": "on",
            "route": name,
            "count": 1,
            "turn.0.role": "user",
            "turn.0.content": "x",
        }
        saved = people["owner"].submit("/plan/save", **saving).headers["HX-Redirect"].rpartition("=")[2]
        for page, pattern in sorted(pages(), key=lambda named: named[0].endswith("-delete")):
            if page == "sign-out" and role != "stranger":
                continue
            # Admins' pages check the role before they look for the thing, so they can be given one that does not exist.
            own = {"pk": saved if page == "plan-delete" else values.get(pattern.split("/")[1], 10**9)}
            url = re.sub(r"<\w+:(\w+)>", lambda part: str((values | own)[part[1]]), pattern)  # noqa: B023
            with client.stream("GET", url) as answer:
                assert "script-src 'self'" in answer.headers["content-security-policy"]
            answer = client.submit(url) if answer.status_code == 405 else answer
            shut_out = answer.status_code == 403 or answer.headers.get("location", "").startswith("/sign-in")
            assert answer.status_code < 500 and shut_out == (ROLES.index(role) < ROLES.index(LEAST[page])), (role, url)

        values = fresh_run()
        described = site.api.get("openapi.json").json()["paths"]
        calls = [(method, path.removeprefix("/api/v1/")) for path, methods in described.items() for method in methods]
        for method, path in sorted(calls, key=lambda call: call[0] == "delete"):
            call = f"{method} {path}"
            url = path.format(**values, pk=values.get(path.split("/")[0], 10**9))
            body = (
                {"files": {"file": b"a"}}
                if path == "rows"
                else {}
                if method == "get"
                else {"json": BODIES.get(call, {})}
            )
            status = apis[role].request(method, url, **body).status_code
            least = API_LEAST["get" if method == "get" else call]
            assert status < 500 and (status in (401, 403)) == (ROLES.index(role) < ROLES.index(least)), (role, call)


def test_links_work_once_and_access_can_be_ended(site, people):
    admin = people["admin"]
    assert Person(site).get(site.setup_link()).status_code == 410
    member = admin.invite("member")
    api, page = member.api(), f"/team/people/{admin.id_of(member)}"
    link = link_in(admin.submit(f"{page}/reset"))
    assert (member.get("/runs").status_code, api.get("routes").status_code) == (302, 401)
    assert member.submit(link, password="another long password").status_code == 302
    api = member.api()
    admin.submit(page, role="member")
    assert (member.get("/runs").status_code, api.get("routes").status_code) == (302, 401)
    assert "reset the access of" in admin.get("/team/audit").text


def test_sign_in_is_throttled_and_a_command_recovers_an_admin(install):
    site = install().serve()
    admin, guesser = admin_of(site), Person(site)
    colleague = admin.invite("member")
    statuses = [guesser.submit("/sign-in", username=admin.name, password="guess").status_code for _ in range(5)]
    assert statuses == [200] * 4 + [429]
    assert guesser.submit("/sign-in", username=admin.name, password=PASSWORD).status_code == 429
    assert guesser.submit("/sign-in", username=colleague.name, password=PASSWORD).status_code == 302
    link = site.command("recover", admin.name).stdout.strip().replace(":8000", f":{site.port}")
    assert Person(site).submit(link, password="a brand new password").status_code == 302
    assert Person(site).submit("/sign-in", username=admin.name, password="a brand new password").status_code == 302


def test_a_members_allowance_and_a_restricted_route(site, engine, people):
    admin, name = people["admin"], site.route(engine.url)
    assert "whole number" in admin.submit("/team/invitations", role="member", monthly_tokens="lots").text
    member = admin.invite("member", monthly_tokens=305, monthly_dollars=50)
    api = member.api()
    site.finished(api.post("runs", json=plan(name)).json()["id"])
    typing = {"route": name, "count": 3, "max_tokens": 100, "turn.0.role": "user", "turn.0.content": "x"}
    assert "Your allowance has 296 tokens left" in member.submit("/plan/review", **typing).text
    assert api.post("runs", json=plan(name)).json()["problems"][0]["code"] == "allowance-exceeded"
    assert "Yours this month: 9 of 305 tokens" in member.get("/runs").text
    assert "no price" in member.get(f"/usage?route={route_id(site, name)}").text

    fields = {"name": name, "model": "m", "base_url": engine.url, "enabled": "on", "restricted": "on"}
    fields |= dict.fromkeys(("default_cap", "max_candidates", "max_concurrency", "stall_seconds"), 4)
    assert admin.submit(f"/routes/{route_id(site, name)}", **fields).status_code == 302
    assert api.post("runs", json=plan(name, count=1)).json()["problems"][0]["code"] == "route-unknown"


def test_a_key_is_nowhere_even_when_the_provider_echoes_it(install, engine):
    site = install().serve()
    engine.script = lambda call: call.respond(401, {"error": {"message": f"Bad: {call.headers}"}})
    name = site.route(engine.url, api_key=KEY, secret_headers={"X-Tenant": HEADER})
    run, admin, route = site.run(name), admin_of(site), route_id(site, name)
    assert engine.calls[0].headers["x-tenant"] == HEADER
    receipt = f"runs/{run['id']}/attempts/{run['attempts'][0]['id']}"
    seen = [
        admin.get(url).text
        for url in (f"/{receipt}", f"/{receipt}/reply", f"/runs/{run['id']}", f"/routes/{route}", "/team/audit")
    ]
    seen += [site.api.get(url).text for url in (receipt, "routes", f"runs/{run['id']}/export")] + [site.output()]
    seen += [path.read_bytes().decode("latin-1") for path in (site.folder / "data").iterdir()]
    assert "[secret]" in seen[1] and not any(KEY in text or HEADER in text for text in seen)
    assert {path.stat().st_mode & 0o077 for path in [site.folder / "data", *(site.folder / "data").iterdir()]} == {0}

    moved = site.api.patch(f"routes/{route}", json={"base_url": f"{engine.url}/other"})
    assert {problem["field"] for problem in moved.json()["problems"]} == {"api_key", "secret_headers"}

    site.close()
    site.env["LINEUP_SECRET_KEY"] = "another secret key"
    assert "enter it again" in site.serve().run(name)["attempts"][0]["failure"] and len(engine.calls) == 1
    site.api.patch(f"routes/{route}", json={"api_key": "sk-a-new-key"}).raise_for_status()
    site.run(name)
    assert engine.calls[1].headers["authorization"] == "Bearer sk-a-new-key"


def probe(site, name, kind="contract", seconds=30):
    admin, url = admin_of(site), f"/routes/{route_id(site, name)}/probe"
    assert admin.submit(url, kind=kind).status_code == 302
    until(lambda: "hx-trigger" not in admin.get(url).text, seconds)
    return next(route["findings"] for route in site.api.get("routes").json() if route["name"] == name)


def test_the_guard_uses_what_a_probe_found(site, engine):
    engine.pages = {"/v1/models": {"data": [{"id": "m", "max_model_len": 4096}]}, "/version": {"version": "9.9"}}
    engine.script = lambda call: call.answer(finish="length", logprobs=token)
    able = site.route(engine.url, "openai-compatible")
    found = probe(site, able)
    assert (found.pop("version"), found.pop("context_length"), found.pop("n_faster")) == ("9.9 (like vLLM)", 4096, None)
    assert set(found.values()) == {True}
    assert site.api.post("plans/validate", json=plan(able, strategy="single-request")).json()["valid"]

    engine.script = lambda call: call.answer("always the same " * 20)
    unable = site.route(engine.url, metered=True)
    assert [name for name, value in probe(site, unable).items() if value is False] == [
        *("n_honoured", "stream_indexed", "cap_honoured", "sampling_works", "logprobs_returned")
    ]
    problems = site.api.post("plans/validate", json=plan(unable, strategy="single-request")).json()["problems"]
    assert {problem["code"] for problem in problems} == {
        "single-request-not-supported",
        "cap-not-honoured",
        "sampling-not-in-effect",
    }


def test_a_win_for_n_lifts_sglangs_warning(site, engine):
    # One request at a time makes four repeated ones take four times as long.
    engine.script = lambda call: call.answer(pause=0.03)
    name = site.route(engine.url, "sglang", max_concurrency=1)
    assert probe(site, name, "timing")["n_faster"]
    assert [call.body.get("n", 1) for call in engine.calls[:11]] == [1, 4, *[1] * 8, 4]
    assert site.api.post("plans/validate", json=plan(name, strategy="single-request")).json()["problems"] == []


def test_the_api_changes_a_route_whose_member_has_changed_role(site, engine):
    admin, name = admin_of(site), site.route(engine.url)
    member, route = admin.id_of(admin.invite("member")), route_id(site, name)
    site.command(
        "shell",
        "-c",
        f"Route.objects.get(pk={route}).members.add({member}); User.objects.filter(pk={member}).update(role='viewer')",
    )
    assert site.api.patch(f"routes/{route}", json={"default_cap": 77}).json()["default_cap"] == 77


def test_a_local_route_refuses_an_address(site):
    body = {"name": "not remote", "kind": "transformers", "model": "m", "base_url": "http://127.0.0.1:1/v1"}
    assert site.api.post("routes", json=body).json()["problems"][0]["field"] == "base_url"


def test_the_apps_name_in_a_header_is_not_masked_in_an_answer(site, engine):
    engine.script = lambda call: call.answer("Welcome to Acme-Helpdesk. hunter2-0123")
    name = site.route(engine.url, secret_headers={"X-Title": "Acme-Helpdesk", "X-Pass": "hunter2-0123"})
    assert site.run(name, count=1)["candidates"][0]["content"] == "Welcome to Acme-Helpdesk. [secret]"
    assert engine.calls[0].headers["x-title"] == "Acme-Helpdesk"


def test_a_wrong_path_or_method_is_a_problem_too(site):
    answers = [site.api.get("nothing"), site.api.post("nothing"), site.api.put("runs")]
    found = [(one.status_code, one.json()["problems"][0]["code"]) for one in answers]
    assert found == [(404, "not-found"), (404, "not-found"), (405, "method-not-allowed")]


def test_a_new_route_does_not_become_the_default(site, engine):
    site.route(engine.url)
    before = re.search(r'<option value="[^"]+" selected>', admin_of(site).get("/").text)[0]
    site.route(engine.url, "openai", name="0 first by name")
    assert before in admin_of(site).get("/").text
