"""A wheel built from this checkout runs the main job elsewhere, in an environment without torch."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support import processes
from tests.support.people import admin_of


def test_the_wheel_serves_pages_and_runs_a_plan(install, engine, tmp_path, monkeypatch):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, Path(__file__).parents[2]], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    subprocess.run(
        [*pip, "--python", tmp_path / "env/bin/python", "install", "--no-compile", *tmp_path.glob("*.whl")], check=True
    )
    monkeypatch.setattr(processes, "LINEUP", str(tmp_path / "env/bin/lineup"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    site = install().serve()
    admin = admin_of(site)
    assert "First, add a route" in admin.get("/").text
    typed = {"route": site.route(engine.url), "count": 3, "turn.0.role": "user", "turn.0.content": "Hi"}
    url = admin.submit("/runs/launch", **typed).headers["HX-Redirect"]
    site.finished(1)
    page = admin.get(url).text
    assets = re.findall(r'"(/static/[^"]+)"', page)
    assert "✓ selected" in page and len(assets) > 4 and all(admin.get(asset).is_success for asset in assets)
