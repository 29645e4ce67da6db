from django.db import models
from django.utils import timezone

from planner.db import JsonText
from planner.models import Route, User


class Probe(models.Model):
    """A few ordinary runs that find out what a route's endpoint really does."""

    class Kind(models.TextChoices):
        CONTRACT = "contract"
        TIMING = "timing"

    route = models.ForeignKey(Route, models.CASCADE, related_name="probes")
    kind = models.CharField(max_length=10, choices=Kind)
    by = models.ForeignKey(User, models.PROTECT, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    # What the server said of itself, before any run.
    discovery = JsonText(default=dict)
    # [question, answer (true, false or null), detail]. Null until every run has ended.
    results = JsonText(null=True)
