from datetime import timedelta

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from planner.db import JsonText


class Heartbeat(models.Model):
    """A worker's lease. Its time is the database's, so that machines need not agree on the clock."""

    worker = models.CharField(max_length=32, primary_key=True)
    host = models.CharField(max_length=255)
    queues = JsonText()
    at = models.DateTimeField()

    @classmethod
    def alive(cls) -> models.QuerySet["Heartbeat"]:
        return cls.objects.filter(at__gte=Now() - timedelta(seconds=settings.LEASE))

    @classmethod
    def served_queues(cls) -> set[str]:
        return {queue for queues in cls.alive().values_list("queues", flat=True) for queue in queues}


class JournalEntry(models.Model):
    """Text that an attempt has streamed so far. Plain ids, because entries come and go by the thousand."""

    run = models.BigIntegerField(db_index=True)
    attempt = models.BigIntegerField(db_index=True)
    # [candidate index, field, text], where the field is content, reasoning or progress.
    pieces = JsonText()
