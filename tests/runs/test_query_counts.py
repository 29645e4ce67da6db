"""The main pages ask the database a fixed number of times, however much they show."""

import pytest

from planner import tables
from planner.models import Role, Route, User
from runs import claims, conclusion, receipts
from runs.batches.admission import launch_batch
from runs.collector import Collector
from runs.launch import launch
from runs.report import Report
from tests.support.engine import chunk, usage
from tests.support.processes import plan

QUERIES = {
    "/": 11,
    "/runs": 11,
    "/runs/1": 12,
    "/runs/1/diff": 4,
    "/batches": 6,
    "/batches/1": 10,
    "/usage": 10,
    "/routes": 7,
}


@pytest.mark.django_db
@pytest.mark.parametrize("size", [2, 8])
def test_query_counts(client, django_assert_num_queries, size):
    user = User.objects.create(username="u", role=Role.ADMIN)
    for number in range(size):
        Route.objects.create(
            name=f"r{number}",
            kind="ollama",
            model="m",
            base_url="http://127.0.0.1:9",
            max_candidates=8,
            max_concurrency=200,
        )
        launch(user, plan("r0", count=size))
    launch_batch(user, plan("r0", "{{prompt}}"), tables.from_objects(enumerate("a" * size, 1)), 10**6, None)
    for job in claims.claim(claims.Claim("w", {"http": 200})).jobs:
        collector = Collector(job.expected)
        for event in (chunk(str(job.attempt), 0, "stop"), usage(1)):
            collector.feed(event)
        conclusion.conclude(
            [one.due for one in receipts.store([receipts.Receipt(job.attempt, collector.close())]) if one.due]
        )
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    found = {}
    for url in QUERIES:
        with django_assert_num_queries(99, exact=False) as asked:
            assert client.get(url).status_code == 200
        found[url] = len(asked)
    with django_assert_num_queries(5):
        client.post("/plan/review", {"route": "r0", "count": size, "turn.0.role": "user", "turn.0.content": "Hi"})
    assert found == QUERIES
    with django_assert_num_queries(5):
        assert all(report.plain() for report in Report.load(list(range(1, size + 1))))
