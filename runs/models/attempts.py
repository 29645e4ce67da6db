from collections import Counter
from functools import cached_property
from typing import Any

from django.db import models

from planner.db import JsonText
from planner.models import Route, User
from planner.plan import Plan
from planner.route import RouteSpec
from runs.models.runs import Run

EVIDENCE = ("request", "reply")


class Outcome(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    ANSWERED = "answered"
    UNSENT = "unsent"
    REFUSED = "refused"
    BROKEN = "broken"
    UNKNOWN = "unknown"
    CANCELLED = "cancelled"


class Attempts(models.QuerySet["Attempt"]):
    def light(self) -> "Attempts":
        return self.defer(*EVIDENCE)

    def ids(self) -> list[int]:
        return list(self.values_list("pk", flat=True))

    def holding(self) -> "Attempts":
        """Ended, and still holding budget that only a person can settle."""
        return self.filter(needs_reconciling=True)


class Attempt(models.Model):
    """One request to an engine, and its receipt."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts")
    route = models.ForeignKey(Route, models.PROTECT, related_name="+", db_index=False)
    uid = models.CharField(max_length=32)
    queue = models.CharField(max_length=10)
    in_batch = models.BooleanField(default=False)
    # The candidates it carries, in the order of the reply's choices. A judge carries none.
    slots = JsonText()
    seed = models.BigIntegerField(null=True)
    replaces = models.SmallIntegerField(null=True)
    try_number = models.SmallIntegerField(default=1)
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.PENDING)
    # Null on a pending attempt that waits for others: a later wave, or the judge.
    due_at = models.DateTimeField(null=True)
    worker = models.CharField(max_length=32, blank=True)
    sent_at = models.DateTimeField(null=True)
    # Ended by the sweep, so the worker's own receipt may still come and correct it.
    swept = models.BooleanField(default=False)

    day = models.DateField()
    reserved = models.BigIntegerField()
    used = models.BigIntegerField(default=0)
    held = models.BigIntegerField()
    reserved_money = models.BigIntegerField(null=True)
    cost = models.BigIntegerField(default=0)
    held_money = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(null=True)
    reasoning_tokens = models.BigIntegerField(null=True)
    # Settled at the cap, for want of usage.
    estimated = models.BooleanField(default=False)
    needs_reconciling = models.BooleanField(default=False)
    reconciled_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    reconciled_at = models.DateTimeField(null=True)
    billed = models.BooleanField(null=True)

    first_token_ms = models.IntegerField(null=True)
    total_ms = models.IntegerField(null=True)
    request_id = models.CharField(max_length=200, blank=True)
    cause = models.CharField(max_length=20, blank=True)
    failure = models.TextField(blank=True)
    usage = JsonText(null=True)
    # status, headers, choices, identities_sound, notes
    wire = JsonText(default=dict)
    # A judge's own route and plan, and then its answer.
    judging: Any = JsonText(null=True)
    # Compressed, and exactly as they crossed the wire but for secrets.
    request = models.BinaryField(null=True)
    reply = models.BinaryField(null=True)

    objects = Attempts.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["route", "due_at"], condition=models.Q(outcome="pending"), name="attempts_pending"),
            models.Index(fields=["route"], condition=models.Q(outcome="sent"), name="attempts_in_flight"),
            models.Index(fields=["route", "sent_at"], name="attempts_sent_lately"),
            models.Index(fields=["id"], condition=models.Q(needs_reconciling=True), name="attempts_holding"),
        ]

    @property
    def open(self) -> bool:
        return self.outcome in (Outcome.PENDING, Outcome.SENT)

    @cached_property
    def spec(self) -> RouteSpec:
        return RouteSpec.model_validate(self.judging["route"]) if self.judging else self.run.spec

    @property
    def plan(self) -> Plan:
        return Plan.model_validate(self.judging["plan"]) if self.judging else self.run.plan

    @property
    def generated(self) -> bool:
        """Whether the engine may have generated anything for it."""
        return self.sent_at is not None and self.outcome not in (Outcome.UNSENT, Outcome.REFUSED)

    @property
    def known_cost(self) -> int | None:
        return None if self.reserved_money is None or self.held else self.cost

    def exceeded_by(self, tokens: int, cost: int) -> bool:
        """Whether that is more than it reserved."""
        return tokens > self.reserved or cost > (self.reserved_money or cost)

    def figures(self) -> Counter[str]:
        """What it adds to its tally. Every total in the ledger is a sum of these."""
        ended = self.sent_at is not None and not self.open
        answered = self.outcome == Outcome.ANSWERED
        return Counter(
            used=self.used,
            held=self.held,
            cost=self.cost,
            held_money=self.held_money,
            unpriced=self.used if self.reserved_money is None else 0,
            input_tokens=self.input_tokens or 0,
            requests=int(ended),
            failures=int(ended and not answered and self.outcome != Outcome.CANCELLED),
            answers=int(answered),
            answer_ms=(self.total_ms or 0) if answered else 0,
        )
