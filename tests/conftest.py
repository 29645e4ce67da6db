import pytest

from tests.support.engine import Engine
from tests.support.processes import Postgres, Redis, Site


@pytest.fixture
def engine():
    scripted = Engine()
    yield scripted
    scripted.close()


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The default installation: SQLite, with the worker inside `lineup serve`."""
    running = Site(tmp_path_factory.mktemp("site")).serve()
    yield running
    running.close()
    assert "Traceback" not in running.output()


@pytest.fixture(scope="session")
def team(tmp_path_factory, postgres):
    """A team's installation: PostgreSQL, Redis and two workers."""
    redis = Redis()
    running = Site(tmp_path_factory.mktemp("team"), postgres.database(), redis.url).serve()
    running.add_worker()
    running.add_worker()
    yield running
    running.close()
    redis.close()
    assert "Traceback" not in running.output()


@pytest.fixture(params=["site", "team"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def install(tmp_path_factory):
    """Makes installations that a test may break."""
    made = []

    def make(*arguments, **settings):
        made.append(Site(tmp_path_factory.mktemp("own"), *arguments, **settings))
        return made[-1]

    yield make
    for one in made:
        one.close()


@pytest.fixture
def redis():
    server = Redis()
    yield server
    server.close()
