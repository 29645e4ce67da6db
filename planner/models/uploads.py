from functools import cached_property

from django.db import models
from django.utils import timezone

from planner import blobs
from planner.db import JsonText
from planner.models.people import User
from planner.tables import Table
from planner.values import dumps, excerpt, loads, whole

PREVIEW_ROWS = 5


class Upload(models.Model):
    """Rows that have been read but not yet launched, so that the plan page need not send them at every keystroke."""

    owner = models.ForeignKey(User, models.CASCADE)
    at = models.DateTimeField(default=timezone.now)
    name = models.CharField(max_length=200)
    launched = models.BooleanField(default=False)
    count = models.IntegerField()
    columns = JsonText()
    notes = JsonText()
    first_row = JsonText()
    # [number, shortened cells] of the first rows and the last.
    preview = JsonText()
    packed = models.BinaryField()

    @classmethod
    def of(cls, owner: User, name: str, table: Table) -> "Upload":
        shown = dict.fromkeys([*range(min(PREVIEW_ROWS, len(table.rows))), len(table.rows) - 1])
        return cls(
            owner=owner,
            name=excerpt(name.replace("\0", ""), 200),
            count=len(table.rows),
            columns=table.columns,
            notes=table.notes,
            first_row=table.rows[0],
            preview=[[table.numbers[at], [excerpt(cell or "", 120) for cell in table.rows[at]]] for at in shown],
            packed=blobs.pack(dumps([table.rows, table.numbers])),
        )

    @classmethod
    def named(cls, owner: User, typed: str | None) -> "Upload | None":
        return cls.objects.defer("packed").filter(owner=owner, pk=whole(typed)).first() if typed else None

    @cached_property
    def table(self) -> Table:
        return Table(self.columns, *loads(blobs.unpack(self.packed)))
