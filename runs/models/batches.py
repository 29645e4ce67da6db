from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from planner import placeholders
from planner.db import JsonText
from planner.guard.drawing import MAX_SEED
from planner.guard.resolve import deadline_for
from planner.models import Upload
from planner.plan import MAX_CANDIDATES, Plan
from planner.route import RouteSpec
from planner.selection.policy import Policy
from runs.models.runs import Frozen, Run, Status

PAUSED = "paused"
DRAWING = (Status.QUEUED, Status.RUNNING)


class Batch(Frozen):
    """One plan over many rows. Its figures include those of its runs."""

    status = models.CharField(max_length=10, default=Status.QUEUED, db_index=True)
    pause_reason = models.TextField(blank=True)
    cancelled_at = models.DateTimeField(null=True)
    failures_in_a_row = models.IntegerField(default=0)
    # When it last had its turn at dispatch.
    turn_at = models.DateTimeField(default=timezone.now)
    # Where time left is reckoned from: the last start, and how many rows were left then.
    resumed_at = models.DateTimeField(default=timezone.now)
    left_at_resume = models.IntegerField()
    row_count = models.IntegerField()
    # Rows that are waiting, drawing or being selected again.
    left = models.IntegerField()
    # The sum of its rows' figures.
    figures: Any = JsonText(default=dict)
    columns: Any = JsonText()
    frozen_judge: Any = JsonText(null=True)
    # What each redraw asked for, by its nonce, so that one asked for twice is made once.
    redraws: Any = JsonText(default=dict)
    # Set once it has been selected again with another policy.
    policy: Any = JsonText(null=True)
    # What it was launched from, while that is kept, and the first row there that it did not take.
    upload = models.ForeignKey(Upload, models.SET_NULL, null=True, related_name="+")
    upload_next = models.IntegerField(default=0)

    def get_absolute_url(self) -> str:
        return reverse("batch", args=[self.pk])

    @property
    def live(self) -> bool:
        return self.status in (*DRAWING, PAUSED)

    @property
    def done(self) -> int:
        return self.row_count - self.left

    @property
    def seconds_left(self) -> float | None:
        progress = self.left_at_resume - self.left
        if self.status != Status.RUNNING or progress <= 0:
            return None
        spent: timedelta = timezone.now() - self.resumed_at
        return spent.total_seconds() * self.left / progress

    @cached_property
    def template(self) -> Plan:
        """The plan that its rows are drawn and selected with now."""
        return self.plan.but(selection=Policy.model_validate(self.policy)) if self.policy else self.plan

    @cached_property
    def judge_spec(self) -> RouteSpec | None:
        return RouteSpec.model_validate(self.frozen_judge) if self.template.selection.active_judge else None

    def plan_for(self, row: "Row") -> Plan:
        plan = placeholders.filled(self.template, placeholders.filler(self.columns, row.cells)).but(max_tokens=row.cap)
        # A redraw must not repeat the first draw's seeds, nor meet its deadline with a larger cap.
        if row.draws and (seed := plan.sampling.seed) is not None:
            plan = plan.but(
                sampling=plan.sampling.model_copy(update={"seed": (seed + row.draws * 2 * MAX_CANDIDATES) % MAX_SEED})
            )
        if row.cap > self.plan.max_tokens:
            plan = plan.but(timeout_seconds=max(plan.timeout_seconds or 0, deadline_for(row.cap)))
        return plan.but(total_budget=plan.reserved_tokens)

    def restart(self, rows: int) -> None:
        self.left += rows
        self.status, self.pause_reason, self.failures_in_a_row = Status.RUNNING, "", 0
        self.cancelled_at = self.finished_at = None
        self.resumed_at, self.left_at_resume = timezone.now(), self.left

    def pause(self, reason: str) -> None:
        if self.status in DRAWING and not self.cancelled_at:
            self.status, self.pause_reason = PAUSED, reason

    def finish_if_done(self) -> None:
        if self.left:
            return
        self.finished_at, self.pause_reason = self.finished_at or timezone.now(), ""
        if self.figures.get("complete", 0) == self.row_count:
            self.status = Status.COMPLETE
        elif self.cancelled_at:
            self.status = Status.CANCELLED
        else:
            self.status = Status.PARTIAL if self.figures.get("answered") else Status.FAILED


class Row(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting"
        DRAWING = "drawing"
        DONE = "done"

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="rows", db_index=False)
    # As its file numbers it.
    number = models.IntegerField()
    state = models.CharField(max_length=10, choices=State)
    cap = models.IntegerField()
    draws = models.IntegerField(db_default=0)
    # What it holds while it waits, and the day of the tally that counts it.
    day = models.DateField()
    tokens = models.BigIntegerField()
    money = models.BigIntegerField()
    judge_tokens = models.BigIntegerField()
    judge_money = models.BigIntegerField()
    # The run that the results show, and the one that the statistics count: redrawing only failures would flatter them.
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+", db_index=False)
    sampled = models.ForeignKey(Run, models.PROTECT, null=True, related_name="+", db_index=False)
    no_winner = models.BooleanField(db_default=True)
    disagreement = models.BooleanField(db_default=False)
    failure = models.BooleanField(db_default=False)
    figures: Any = JsonText(null=True)
    sample_figures: Any = JsonText(null=True)
    cells: Any = JsonText()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "number"], name="one_row_a_number")]
        indexes = [
            models.Index(fields=["batch", "number"], condition=condition, name=f"rows_{name}")
            for name, condition in {
                "waiting": models.Q(state="waiting"),
                "no_winner": models.Q(no_winner=True, state="done"),
                "disagreement": models.Q(disagreement=True),
                "failure": models.Q(failure=True),
            }.items()
        ]
