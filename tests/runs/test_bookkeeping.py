"""Faults that real processes meet too seldom to test for, staged on the database."""

import asyncio
import threading
from contextlib import suppress
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from lineup.sqlite.base import FairLock
from planner import allowances, tables
from planner.contracts.failures import Failure
from planner.models import Route, Tally, Team, Upload, User
from planner.problems import Refused
from planner.route import Usage
from runs import actions, claims, conclusion, housekeeping, receipts, recovery
from runs.batches.admission import launch_batch, redraw, rows_left_out
from runs.batches.results import statistics
from runs.collector import Collector, Expected
from runs.engines.http import Http
from runs.launch import launch
from runs.models import Attempt, Heartbeat, Run
from runs.worker.flight import Flight
from tests.support.engine import chunk, usage
from tests.support.processes import plan, until
from tests.support.wire import job

pytestmark = pytest.mark.django_db


@pytest.fixture
def user():
    Route.objects.create(name="r", kind="vllm", model="m", base_url="http://127.0.0.1:9/v1", metered=True)
    return User.objects.create(username="u")


def sent(user):
    run = launch(user, plan(count=1))
    (claimed,) = claims.claim(claims.Claim("w", {"http": 9})).jobs
    return run, claimed.attempt


def receipt(attempt, failure=None):
    collector = Collector(Expected(1, 100))
    for event in [] if failure else [chunk("a", 0, "stop"), usage(5)]:
        collector.feed(event)
    return receipts.Receipt(attempt, collector.close(failure))


def tally():
    return list(Tally.objects.values_list("used", "held", "requests"))


def test_the_migrations_are_complete():
    call_command("makemigrations", "--check", "--dry-run")


def test_a_receipt_stored_twice_is_settled_once(user):
    _, attempt = sent(user)
    receipts.store([receipt(attempt)])
    receipts.store([receipt(attempt)])
    assert tally() == [(5, 0, 1)]


def test_a_claim_that_its_worker_never_heard_of_goes_ahead(user):
    run, _ = sent(user)
    recovery.sweep(recovery.Sweep("w", ["http"], set()))
    assert list(run.attempts.order_by("pk").values_list("outcome", flat=True)) == ["unsent", "pending"]
    assert tally() == [(0, 100, 1)]


def test_a_worker_past_its_lease_does_not_send(engine):
    late = asyncio.run(Flight(job(engine.url), leave_by=0).fly(Http()))
    assert (late.reply.failure.outcome, engine.calls) == ("unsent", [])


@pytest.mark.parametrize(("failure", "used"), [(None, 5), (Failure("broken", "dropped", "Broke."), 40)])
def test_a_late_receipt_overrules_a_person_only_with_usage(user, failure, used):
    run, attempt = sent(user)
    recovery.sweep(recovery.Sweep("another", ["http"], set()))
    actions.reconcile(user, {attempt: Usage(0, 40)})
    receipts.store([receipt(attempt, failure)])
    assert tally() == [(used, 0, 1)]
    with suppress(Refused):
        actions.reopen(user, run, run.attempts.get().uid)
    assert tally() == [(0, 100, 1) if failure else (5, 0, 1)]


def test_a_run_keeps_its_candidates_when_selection_fails(user, monkeypatch):
    run, attempt = sent(user)
    receipts.store([receipt(attempt)])
    monkeypatch.setattr("runs.conclusion.deciding.select", lambda *_: 1 / 0)
    conclusion.conclude([run.pk])
    run.refresh_from_db()
    assert (run.status, run.candidates.get().content) == ("complete", "a") and "Selection failed" in run.selection[
        "reason"
    ]


def test_selection_has_one_deadline_for_a_run_and_for_a_trial(user, monkeypatch):
    policy = {"checks": [{"type": "json"}]}
    run = launch(user, plan(count=1, selection=policy))
    receipts.store([receipt(job.attempt) for job in claims.claim(claims.Claim("w", {"http": 9})).jobs])
    monkeypatch.setattr("planner.selection.entry.SELECTION_SECONDS", -1)
    conclusion.conclude([run.pk])
    run.refresh_from_db()
    assert (run.status, run.result, run.candidates.get().content) == ("complete", "undecided", "a")
    assert "was given up" in run.selection["reason"]
    for slow in (
        policy,
        {"rank_by": "vote", "vote": {"extract": "pattern", "pattern": "a"}},
        {"rank_by": "rubric", "rubric": [{"check": {"type": "json"}, "weight": 1}]},
    ):
        with pytest.raises(Refused, match="was given up"):
            actions.try_policy(user, run, slow)
    assert not run.decisions.exists()


def test_an_unknown_outcome_stays_held_in_its_own_month(user):
    Team.objects.create(pk=1, monthly_tokens=150)
    _, attempt = sent(user)
    recovery.sweep(recovery.Sweep("another", ["http"], set()))
    with pytest.raises(Refused, match="50 tokens left"):
        launch(user, plan(count=1))
    for model in (Attempt, Tally):
        model.objects.update(day=timezone.localdate() - timedelta(days=40))
    actions.reconcile(user, {attempt: Usage(0, 40)})
    assert tally() == [(40, 0, 1)] and allowances.snapshot(user).allowances[0].tokens == 150


def test_retention_erases_only_old_runs(user):
    Team.objects.create(pk=1, retention_days=30)
    for age in (29, 31):
        run, attempt = sent(user)
        receipts.store([receipt(attempt)])
        conclusion.conclude([run.pk])
        Run.objects.filter(pk=run.pk).update(finished_at=timezone.now() - timedelta(days=age))
    housekeeping.tidy()
    assert [(run.title, run.candidates.count(), run.used) for run in Run.objects.order_by("pk")] == [
        ("Say something.", 1, 5),
        ("Erased", 0, 5),
    ]


def test_writers_are_served_in_the_order_they_came():
    lock, served = FairLock(), []

    def write(name):
        lock.acquire()
        served.append(name)
        lock.release()

    lock.acquire()
    waiting = threading.Thread(target=write, args=["page"])
    waiting.start()
    until(lambda: len(lock._line) == 2)
    lock.release()
    write("busy worker")
    assert served == ["page", "busy worker"]


def draw_and_conclude(run, *texts):
    """Answer whatever is due with these texts, and take the run's next step."""
    (claimed,) = claims.claim(claims.Claim("w", {"http": 9})).jobs
    collector = Collector(claimed.expected)
    for event in [*(chunk(text, index, "stop") for index, text in enumerate(texts)), usage(5)]:
        collector.feed(event)
    stored = receipts.Receipt(claimed.attempt, collector.close())
    if run:
        receipts.store([stored])
        conclusion.conclude([run.pk])
        run.refresh_from_db()
    return stored


JUDGED = {"rank_by": "judge", "judge": {"route": "r"}}


def test_a_judges_late_verdict_counts(user):
    run = launch(user, plan(count=2, selection=JUDGED))
    draw_and_conclude(run, "a", "b")
    verdict = draw_and_conclude(None, "A")
    conclusion.conclude(recovery.sweep(recovery.Sweep("another", ["http"], set())))
    receipts.store([verdict])
    conclusion.conclude([run.pk])
    run.refresh_from_db()
    assert run.chosen is not None


def test_a_judge_is_not_paid_again_for_the_same_answers(user):
    run = launch(user, plan(selection=JUDGED))
    draw_and_conclude(run, "a", "b")
    draw_and_conclude(run, "A")
    chosen = run.chosen
    actions.replace(user, run, 2)
    draw_and_conclude(run, "")
    assert (run.live, run.chosen, run.attempts.exclude(sent_at=None).count()) == (False, chosen, 3)


def test_a_trials_judge_can_be_cancelled_and_asked_afresh(user):
    run = launch(user, plan(count=2))
    draw_and_conclude(run, "a", "b")
    actions.try_policy(user, run, JUDGED)
    actions.cancel(user, run)
    assert claims.claim(claims.Claim("w", {"http": 9})).jobs == [] and tally() == [(5, 0, 1)]
    actions.try_policy(user, run, JUDGED)
    draw_and_conclude(run, "A")
    assert run.cancelled_at is None and run.decisions.last().choice["index"] is not None


@pytest.mark.parametrize("change", [{"input_price": 1, "output_price": 1}, {"max_cap": 5}])
def test_a_replacement_keeps_to_the_route_as_it_is_today(user, change):
    run = launch(user, plan(count=2))
    draw_and_conclude(run, "a")
    Route.objects.update(**change)
    with pytest.raises(Refused):
        actions.replace(user, run, 1)


def test_workers_are_not_given_up_because_the_database_was_away(user):
    recovery.sweep(recovery.Sweep("w", ["http"], set()))
    recovery.sweep(recovery.Sweep("another", ["http"], set()))
    run, _ = sent(user)
    Heartbeat.objects.update(at=timezone.now() - timedelta(minutes=5))
    recovery.sweep(recovery.Sweep("another", ["http"], set()))
    assert run.attempts.get().outcome == "sent"


def swept_batch(user, **fields):
    """A batch of one row whose request was given up, and the receipt that is still to come."""
    batch = launch_batch(user, plan("r", "{{prompt}}", count=1, **fields), tables.from_objects([(1, "a")]), 100, None)
    return batch, given_up()


def given_up():
    late = draw_and_conclude(None, "late")
    conclusion.conclude(recovery.sweep(recovery.Sweep("another", ["http"], set())))
    return late


def arrive(late):
    conclusion.conclude([one.due for one in receipts.store([late])])


def test_a_late_receipt_on_an_erased_batch_settles_and_keeps_no_text(user):
    batch, late = swept_batch(user)
    housekeeping.delete_batch(user, batch)
    arrive(late)
    assert tally() == [(5, 0, 1)] and not Run.objects.exclude(due_at=None) and not Run.objects.get().candidates.exists()


def test_a_redraw_has_new_seeds_and_time_and_its_late_receipt_is_merged(user):
    batch, first = swept_batch(user, sampling={"seed": 7})
    arrive(first)
    batch.refresh_from_db()
    assert batch.status == "complete"
    redraw(user, batch, "all", 50_000)
    arrive(given_up())
    shown = batch.rows.get().run
    assert (shown.parent_id is not None, shown.attempts.get().seed != 7, shown.plan.timeout_seconds) == (
        True,
        True,
        5000,
    )


def test_an_override_does_not_throw_a_judges_verdict_away(user):
    launch_batch(user, plan("r", "{{prompt}}", count=2), tables.from_objects([(1, "a")]), 200, None)
    arrive(draw_and_conclude(None, "a", "b"))
    run = Run.objects.get()
    trial = actions.try_policy(user, run, JUDGED)
    actions.override(user, run, 0, "Mine")
    draw_and_conclude(run, "A")
    trial.refresh_from_db()
    assert trial.choice["index"] is not None


def test_the_prompt_of_one_request_is_charted_once(user):
    Route.objects.update(input_price=1000, output_price=1000)
    batch = launch_batch(user, plan("r", "{{prompt}}", count=2), tables.from_objects([(1, "a")]), 200, None)
    arrive(draw_and_conclude(None, "a", "b"))
    batch.refresh_from_db()
    assert [point["usd_a_row"] for point in statistics(batch)["pass_at_k"]] == [0.0095, 0.012]


def test_a_files_other_rows_are_offered_until_a_later_batch_has_taken_them(user):
    upload = Upload.of(user, "f", tables.from_objects(enumerate("abcdefgh", 1)))
    upload.save()
    batches = [
        launch_batch(user, plan("r", "{{prompt}}"), upload.table.part(0, rows), 10**6, None, upload)
        for rows in (5, 8, 5)
    ]
    assert list(map(rows_left_out, batches)) == [0, 0, 3]
