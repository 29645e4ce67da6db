from django.core.validators import MinValueValidator
from django.db import models

FIGURES = (
    "used", "held", "cost", "held_money", "unpriced", "input_tokens", "requests", "failures", "answers", "answer_ms",
)  # fmt: skip


class Limited(models.Model):
    """Something with a monthly allowance. Null is no limit."""

    monthly_tokens = models.PositiveBigIntegerField("Output tokens a month", null=True, blank=True)
    monthly_dollars = models.DecimalField(
        "Dollars a month", max_digits=11, decimal_places=2, null=True, blank=True, validators=[MinValueValidator(0)]
    )

    class Meta:
        abstract = True


class Tally(models.Model):
    """What one member spent on one route, under the day of the reservation. Allowances and charts both sum these."""

    day = models.DateField()
    route = models.ForeignKey("Route", models.PROTECT, db_index=False)
    user = models.ForeignKey("User", models.PROTECT, db_index=False)
    used = models.BigIntegerField(default=0)
    held = models.BigIntegerField(default=0)
    cost = models.BigIntegerField(default=0)
    held_money = models.BigIntegerField(default=0)
    # Used tokens that `cost` says nothing about.
    unpriced = models.BigIntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    requests = models.BigIntegerField(default=0)
    failures = models.BigIntegerField(default=0)
    answers = models.BigIntegerField(default=0)
    answer_ms = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["day", "route", "user"], name="one_tally_a_day")]
