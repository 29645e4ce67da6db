"""Run by `lineup shell`: age a finished batch's records by a hundred days, and copy them up to 99 times.

Half of the copies join the batch and half become single runs, spread over a hundred days and twenty members.
"""

from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Max
from django.utils import timezone

from planner.models import Tally, User
from runs.models import Attempt, Batch, Candidate, Row, Run


def inflate(copies):
    tops = {model: model.objects.aggregate(top=Max("pk"))["top"] for model in (Run, Row, Attempt, Candidate)}
    members, tally = [User.objects.create(username=f"member{number}") for number in range(20)], Tally.objects.first()
    Run.objects.update(created_at=timezone.now() - timedelta(days=100))
    for copy in range(1, copies + 1):
        runs, rows, in_batch = tops[Run] * copy, tops[Row] * copy, copy % 2
        moment = timezone.now() - timedelta(days=100 - copy)
        single = {"batch_id": "NULL", "row_id": "NULL", "owner_id": str(members[copy // 2 % 20].pk)}
        changes = {
            Run: {"nonce": f"'{copy} ' || id", "created_at": f"'{connection.ops.adapt_datetimefield_value(moment)}'"}
            | ({"row_id": f"row_id + {rows}"} if in_batch else single),
            Attempt: {"run_id": f"run_id + {runs}"},
            Candidate: {"run_id": f"run_id + {runs}"},
        }
        if in_batch:
            changes = {Row: {"number": f"number + {rows}", "run_id": f"run_id + {runs}"}} | changes
        with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
            for model, changed in changes.items():
                changed["id"] = f"id + {tops[model] * copy}"
                columns = {
                    f'"{field.column}"': changed.get(field.column, f'"{field.column}"') for field in model._meta.fields
                }
                table = model._meta.db_table
                cursor.execute(
                    f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} FROM {table} WHERE id <= {tops[model]}"
                )
            cursor.execute(
                f"INSERT INTO runs_search (rowid, terms) SELECT rowid + {runs}, terms FROM runs_search WHERE rowid <= {tops[Run]}"
            )
    # The same team at both sizes, so that only the number of candidates differs.
    Tally.objects.bulk_create(
        Tally(day=tally.day - timedelta(days=ago), route=tally.route, user=member, used=9, requests=1)
        for member in members
        for ago in range(100)
    )
    Batch.objects.update(row_count=Row.objects.count())
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
