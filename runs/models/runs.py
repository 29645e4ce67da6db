from functools import cached_property
from typing import Any

from django.db import models
from django.urls import reverse
from django.utils import functional, timezone

from planner.db import JsonText
from planner.models import Route, User
from planner.plan import Plan
from planner.route import RouteSpec
from planner.selection.entry import Entry

COMPLETE_ENDINGS = ("stop", "length", "tool_calls")
PROBABILITIES = ("tokens", "alternatives")
# Probes and a batch's thousands of rows would bury the rest of the history.
LISTED = models.Q(batch=None, probe=None)


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETE = "complete"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Result(models.TextChoices):
    SELECTED = "selected"
    NONE = "none", "None passes"
    UNDECIDED = "undecided"


class Frozen(models.Model):
    """A plan and a route as they stood at launch, and the reservation made for them."""

    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    route = models.ForeignKey(Route, models.PROTECT, related_name="+", db_index=False)
    # Launching again with the same nonce finds this row instead of making another.
    nonce = models.CharField(max_length=64, unique=True)
    request_digest = models.CharField(max_length=64, blank=True)
    title = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)

    # Output tokens, and billionths of a dollar. `reserved_money` is null where a price is missing.
    reserved = models.BigIntegerField(default=0)
    used = models.BigIntegerField(default=0)
    held = models.BigIntegerField(default=0)
    reserved_money = models.BigIntegerField(null=True)
    cost = models.BigIntegerField(default=0)
    held_money = models.BigIntegerField(default=0)

    warnings = JsonText(default=list)
    frozen_route = JsonText()
    frozen_plan = JsonText()

    class Meta:
        abstract = True

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.frozen_plan)

    @cached_property
    def spec(self) -> RouteSpec:
        return RouteSpec.model_validate(self.frozen_route)

    @property
    def released(self) -> int:
        return max(self.reserved - self.used - self.held, 0)

    @property
    def known_cost(self) -> int | None:
        return None if self.reserved_money is None else self.cost


class Run(Frozen):
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    # Slots, replacements included.
    count = models.SmallIntegerField()
    prompt_digest = models.CharField(max_length=64)
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children", db_index=False)
    batch = models.ForeignKey("Batch", models.PROTECT, null=True, related_name="runs", db_index=False)
    row = models.ForeignKey("Row", models.PROTECT, null=True, related_name="+", db_index=False)
    # Its batch has a new policy, which it has yet to be selected with.
    reselect = models.BooleanField(default=False)
    starred = models.BooleanField(default=False)
    indexed = models.BooleanField(default=False)
    probe = models.ForeignKey("Probe", models.PROTECT, null=True, related_name="runs", db_index=False)
    probe_step = models.CharField(max_length=20, blank=True)
    cancelled_at = models.DateTimeField(null=True)
    # Set when nothing is in flight and the next step, usually selection, has yet to be taken.
    due_at = models.DateTimeField(null=True)
    # Raised by every change, for live pages and for steps that were worked out from an older state.
    revision = models.IntegerField(default=0)
    engine = JsonText(default=dict)
    result = models.CharField(max_length=10, choices=Result, blank=True)
    # The automatic choice, or a person's where there is one.
    chosen = models.SmallIntegerField(null=True)
    overridden = models.BooleanField(default=False)
    # What the selection was made with, where its batch has been selected again.
    policy: Any = JsonText(null=True)
    selection: Any = JsonText(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="runs_due"),
            models.Index(fields=["id"], condition=models.Q(indexed=False), name="runs_unindexed"),
            models.Index(fields=["id"], condition=models.Q(starred=True), name="runs_starred"),
            models.Index(fields=["created_at"], name="runs_by_time"),
            *(
                models.Index(
                    fields=[name, "id"], condition=models.Q(**{f"{name}__isnull": False}), name=f"runs_of_{name}"
                )
                for name in ("batch", "row", "probe", "parent")
            ),
            # Only over what the history lists by default, so that a batch's runs cost nothing to keep in them.
            models.Index(fields=["id"], condition=LISTED, name="runs_listed"),
            *(
                models.Index(fields=[name, "id"], condition=LISTED, name=f"runs_by_{name}")
                for name in ("owner", "route", "status", "result")
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def live(self) -> bool:
        return self.status in (Status.QUEUED, Status.RUNNING)

    # Django's own, which is the only kind that a prefetch can fill.
    @functional.cached_property
    def tag_list(self) -> list["Tag"]:
        return list(self.tags.all())

    @property
    def seconds(self) -> float | None:
        return (self.finished_at - self.created_at).total_seconds() if self.finished_at else None


class Light(models.Manager["Candidate"]):
    def get_queryset(self) -> models.QuerySet["Candidate"]:
        return super().get_queryset().defer(*PROBABILITIES)


class Candidate(models.Model):
    """Stored when its attempt ends. Until then the slot has only the journal."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="candidates", db_index=False)
    index = models.SmallIntegerField()
    choice_index = models.SmallIntegerField(null=True)
    state = models.CharField(max_length=12)
    finish_reason = models.CharField(max_length=100, null=True)  # noqa: DJ001 - null is "none given"
    output_tokens = models.IntegerField(null=True)
    beam_score = models.FloatField(null=True)
    mean_logprob = models.FloatField(null=True)
    scored_span = models.CharField(max_length=12, blank=True)
    defect = models.TextField(blank=True)
    notes = JsonText(default=list)
    tool_calls = JsonText(default=list)
    content = models.TextField(blank=True)
    reasoning = models.TextField(blank=True)
    # Compressed JSON of the token probabilities.
    tokens = models.BinaryField(null=True)
    alternatives = models.BinaryField(null=True)

    objects = Light()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "index"], name="one_candidate_a_slot")]

    @property
    def complete(self) -> bool:
        return self.state == "undrawn" or (self.finish_reason in COMPLETE_ENDINGS and self.state != "doubtful")

    def entry(self, prefill: str | None) -> Entry:
        return Entry(
            self.index,
            (prefill or "") + self.content,
            self.tool_calls,
            self.defect,
            self.state == "undrawn",
            self.mean_logprob if self.scored_span else None,
            self.scored_span,
            self.beam_score,
        )


class Decision(models.Model):
    """What stands beside a run's automatic selection: a person's choice, another policy's, or an earlier one."""

    class Kind(models.TextChoices):
        OVERRIDE = "override"
        TRIAL = "trial"
        EARLIER = "earlier"

    run = models.ForeignKey(Run, models.CASCADE, related_name="decisions")
    kind = models.CharField(max_length=10, choices=Kind)
    by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    at = models.DateTimeField(default=timezone.now)
    blind = models.BooleanField(default=False)
    policy = JsonText(null=True)
    # Null while a trial waits for its judge.
    choice: Any = JsonText(null=True)

    class Meta:
        ordering = ["pk"]


class Tag(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="tags")
    name = models.CharField(max_length=40)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["name", "run"], name="one_tag_a_name")]
