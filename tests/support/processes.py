"""Real servers for tests: Lineup's own commands, PostgreSQL and Redis."""

import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psycopg

LINEUP = str(Path(sys.executable).with_name("lineup"))
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = itertools.count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=30, what=None):
    """Wait for a truthy result. The limit only ends a test that would hang; it measures nothing."""
    limit = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < limit, f"gave up waiting: {what() if what else condition}"
        time.sleep(0.03)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    found = shutil.which(
        name, path=os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
    )
    if not found:
        import pytest

        # CI must never pass by leaving these tests out.
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


class Postgres:
    def __init__(self):
        self.port, self.folder = free_port(), tempfile.mkdtemp(prefix="lineup-postgres-")
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "lineup", "-E", "UTF8", "--locale=C")
        self.start()

    def _run(self, name, *arguments):
        command = [program(name), "-D", self.folder, *arguments]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", "-w", "-l", f"{self.folder}/log", "-o", options, "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def database(self):
        name = f"lineup_{next(NAMES)}"
        with psycopg.connect(f"postgres://lineup@127.0.0.1:{self.port}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgres://lineup@127.0.0.1:{self.port}/{name}"

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)


class Redis:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        until(lambda: listening(self.port))

    def close(self):
        self._process.kill()
        self._process.wait()


class Site:
    """An installation: its data folder, `lineup serve`, any workers, and an admin's API client."""

    def __init__(self, folder, database="", broker="", **settings):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LINEUP_", "DJANGO_"))}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        ours = {"DATA_DIR": self.folder / "data", "DATABASE_URL": database, "BROKER_URL": broker}
        ours |= {"SECRET_KEY": "a secret for tests " * 3} if broker else {}
        self.env = inherited | {f"LINEUP_{name}": str(value) for name, value in (ours | settings).items()}
        self.log = self.folder / "log"
        self.server, self.workers = None, []
        self.api = self.client("admin", "--admin")

    def command(self, *arguments, check=True):
        done = subprocess.run([LINEUP, *arguments], env=self.env, cwd=self.folder, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def client(self, *arguments):
        headers = {"Authorization": f"Bearer {self.command('token', *arguments).stdout.strip()}"}
        # Below uvicorn's five seconds, so that no request meets a closing connection.
        limits = httpx.Limits(keepalive_expiry=2, max_connections=None)
        return httpx.Client(base_url=f"{self.url}/api/v1/", headers=headers, timeout=60, trust_env=False, limits=limits)

    def spawn(self, *arguments, ready):
        before = self.output().count(ready)
        with self.log.open("a") as log:
            process = subprocess.Popen([LINEUP, *arguments], env=self.env, cwd=self.folder, stdout=log, stderr=log)
        until(lambda: self.output().count(ready) > before or process.poll() is not None, 60)
        assert process.poll() is None, self.output()
        return process

    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    def serve(self):
        self.server = self.spawn("serve", "--port", str(self.port), ready="Lineup is at")
        return self

    def add_worker(self):
        self.workers.append(self.spawn("worker", ready="worker ready"))
        return self.workers[-1]

    def setup_link(self):
        return re.findall(r"http://\S+/join/\S+", self.output())[-1]

    def close(self):
        for process in filter(None, [self.server, *self.workers]):
            process.send_signal(signal.SIGKILL)
            process.wait()

    def route(self, url, kind="vllm", **fields):
        body = {"name": f"route-{next(NAMES)}", "kind": kind, "model": "m", "base_url": url} | fields
        answer = self.api.post("routes", json=body)
        assert answer.status_code == 201, answer.text
        return answer.json()["name"]

    def launch(self, route, prompt="Say something.", **fields):
        answer = self.api.post("runs", json=plan(route, prompt, **fields))
        assert answer.status_code == 201, answer.text
        return answer.json()["id"]

    def read(self, run):
        return self.api.get(f"runs/{run}").raise_for_status().json()

    def finished(self, run, seconds=30):
        def ended():
            found = self.read(run)
            return found["status"] not in ("queued", "running") and found

        return until(ended, seconds, lambda: (self.read(run), self.output()))

    def run(self, route, prompt="Say something.", **fields):
        return self.finished(self.launch(route, prompt, **fields), 120)


def plan(route="r", prompt="Say something.", **fields):
    base = {"route": route, "messages": [{"role": "user", "content": prompt}], "count": 3, "max_tokens": 100}
    return base | {"total_budget": 100_000} | fields
