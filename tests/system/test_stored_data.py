"""What a released version stored opens whole in this one.

Each folder in tests/fixtures is named for the version that made it. `database.sql` is its SQLite database, and
`answers.json` is what that version's API said of it. Never change one: add a folder for each release.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.people import PASSWORD, Person
from tests.support.processes import until
from tests.system.test_batches import ended

SECRET_KEY = "the fixtures' secret key"


def holds(now, then):
    """A later version may say more, but nothing less and nothing else."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parents[1] / "fixtures").iterdir()), ids=lambda path: path.name
)
def test_it_opens_whole(install, tmp_path, folder):
    with closing(sqlite3.connect(tmp_path / "old.sqlite3")) as database:
        database.executescript((folder / "database.sql").read_text())
    site = install(f"sqlite:///{tmp_path / 'old.sqlite3'}", SECRET_KEY=SECRET_KEY).serve()
    for path, answer in json.loads((folder / "answers.json").read_text()).items():
        assert holds(site.api.get(path).json(), answer), path
    person = Person(site)
    assert person.submit("/sign-in", username="ada", password=PASSWORD).status_code == 302
    assert all(
        person.get(url).is_success for url in ("/runs/1", "/runs/2", "/batches/1", "/usage?days=365", "/?saved=1")
    )
    assert until(lambda: site.api.get("runs?q=春天").json()["items"])
    # Selecting again parses the frozen plans and candidates, and sends nothing.
    site.api.post("batches/1/reselect", json={"rank_by": "vote"}).raise_for_status()
    assert ended(site, 1)["statistics"]["winners"] == 2
