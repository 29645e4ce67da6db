"""The compose file's own commands as plain processes, and moving to PostgreSQL."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.people import PASSWORD, Person, admin_of
from tests.support.processes import program

ROOT = Path(__file__).parent.parent.parent
SECRETS = {
    "LINEUP_SECRET_KEY": "a long secret, with enough different characters: 0123456789",
    "POSTGRES_PASSWORD": "p@ss/word",
}


def compose(**variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "local", "config", "--format", "json"]
    return subprocess.run(
        command, cwd=ROOT, env={"PATH": os.environ["PATH"]} | variables, capture_output=True, text=True
    )


def test_the_compose_file_has_no_default_secret():
    for name in SECRETS:
        assert name in compose(**SECRETS | {name: ""}).stderr


def test_the_compose_files_commands_run_a_plan(install, engine, postgres, redis):
    services, database = json.loads(compose(**SECRETS).stdout)["services"], postgres.database()
    site = install()
    # Only where things listen differs from the containers.
    places = {"postgres://lineup@postgres:5432/lineup": database, "redis://broker:6379/0": redis.url}
    places |= {"0.0.0.0": "127.0.0.1", "8000": str(site.port)}

    def here(text):
        for theirs, ours in places.items():
            text = ours if text == theirs else text.replace(f":{theirs}/", f":{ours}/")
        return text

    def arguments(name):
        site.env |= {variable: here(value) for variable, value in services[name]["environment"].items()}
        assert services[name]["command"][0] == "lineup"
        return map(here, services[name]["command"][1:])

    def healthy(name):
        _, command, *rest = services[name]["healthcheck"]["test"]
        return subprocess.run([Path(sys.executable).with_name(command), *map(here, rest)], env=site.env).returncode == 0

    site.command(*arguments("migrate"))
    site.server = site.spawn(*arguments("web"), ready="Lineup is at")
    assert healthy("web") and not healthy("worker")
    site.workers = [site.spawn(*arguments(name), ready="worker ready") for name in ("worker", "local-worker")]
    site.api = site.client("admin", "--admin")
    assert healthy("worker") and site.run(site.route(engine.url))["status"] == "complete"


def test_the_deploy_check_is_clean_behind_https(install):
    site = install(PUBLIC_URL="https://lineup.example.com")
    assert "no issues (0 silenced)" in site.command("check", "--deploy", "--fail-level", "WARNING").stdout


def test_the_move_to_postgresql_keeps_every_run_and_key(install, engine, postgres):
    site = install().serve()
    name, admin = site.route(engine.url, "zai", api_key="sk-0123456789"), admin_of(site)
    runs = [site.run(name, prompt) for prompt in ("春天\0", "b")]
    receipt = f"runs/{runs[0]['id']}/attempts/{runs[0]['attempts'][0]['id']}"
    evidence = site.api.get(receipt).json()
    site.server.terminate()
    site.server.wait()

    data = site.folder / "data"
    site.env |= {"LINEUP_DATABASE_URL": postgres.database(), "LINEUP_SECRET_KEY": "wrong"}
    assert "LINEUP_SECRET_KEY" in site.command("import_sqlite", data / "lineup.sqlite3", check=False).stderr
    site.env["LINEUP_SECRET_KEY"] = (data / "secret-key").read_text()
    site.command("import_sqlite", data / "lineup.sqlite3")
    assert "already has users" in site.command("import_sqlite", data / "lineup.sqlite3", check=False).stderr
    site.serve()
    assert [site.read(run["id"]) for run in runs] == runs and site.api.get(receipt).json() == evidence
    assert site.run(name)["id"] == 3 and engine.calls[-1].headers["authorization"] == "Bearer sk-0123456789"
    assert Person(site).submit("/sign-in", username=admin.name, password=PASSWORD).status_code == 302


def test_a_setting_from_a_file_loses_its_line_break(install, tmp_path):
    (tmp_path / "zone").write_text("Asia/Shanghai\n")
    site = install(TIME_ZONE_FILE=tmp_path / "zone")
    assert (
        site.command("shell", "-v0", "-c", "from django.conf import settings; print([settings.TIME_ZONE])").stdout
        == "['Asia/Shanghai']\n"
    )
