from django.core.validators import MinValueValidator
from django.db import models
from django.utils import timezone

from planner.db import JsonText
from planner.models.people import User
from planner.models.routes import Route
from planner.models.spending import Limited


class Team(Limited):
    """The one row of settings that apply to everyone."""

    default_route = models.ForeignKey(Route, models.SET_NULL, null=True, blank=True)
    retention_days = models.PositiveSmallIntegerField(
        "Erase runs' text after, in days", null=True, blank=True, validators=[MinValueValidator(1)]
    )

    @classmethod
    def get(cls) -> "Team":
        return cls.objects.filter(pk=1).first() or cls(pk=1)


class Profile(models.Model):
    """Named sampling values."""

    name = models.SlugField(max_length=40, unique=True)
    values = JsonText(default=dict)

    class Meta:
        ordering = ["pk"]


class SavedPlan(models.Model):
    owner = models.ForeignKey(User, models.CASCADE)
    name = models.CharField(max_length=120)
    shared = models.BooleanField(default=False)
    plan = JsonText()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_plan_a_name")]

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet["SavedPlan"]:
        return cls.objects.filter(models.Q(owner=user) | models.Q(shared=True))


class AuditEvent(models.Model):
    at = models.DateTimeField(default=timezone.now)
    # Null for the command line.
    actor = models.ForeignKey(User, models.PROTECT, null=True)
    action = models.CharField(max_length=300)
    # Label to [before, after]. Secrets appear only as having changed.
    changes = JsonText(default=dict)

    class Meta:
        ordering = ["-pk"]

    @classmethod
    def record(cls, actor: User | None, action: str, changes: dict[str, list[str]] | None = None) -> None:
        cls.objects.create(actor=actor, action=action, changes=changes or {})
