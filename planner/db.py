"""Database plumbing that the ledger leans on."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import InterfaceError, OperationalError, connection, connections, models, transaction

from planner.values import loads

LEDGER_LOCK = 0x4C696E65
# The database is away or the connection is lost. Nothing is wrong with the write itself.
OUTAGE = (OperationalError, InterfaceError)


@contextmanager
def turn() -> Iterator[None]:
    """A transaction that has the ledger to itself, so that what it read stays true until it commits.

    SQLite's `IMMEDIATE` gives that already. On PostgreSQL one lock does, which also rules out deadlocks.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                # The timeout takes the lock away from a process that freezes while holding it.
                cursor.execute(
                    "SELECT set_config('idle_in_transaction_session_timeout', '5s', true), pg_advisory_xact_lock(%s)",
                    [LEDGER_LOCK],
                )
        yield


def scrub() -> None:
    """After erasing: SQLite's write-ahead log still holds the old pages until it is emptied."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def save_all(rows: Sequence[models.Model], names: Sequence[str]) -> None:
    """Like `bulk_update`, whose CASE expressions cost far more to build than these updates do to run."""
    if not rows:
        return
    db, meta = connections["default"], rows[0]._meta
    fields: list[Any] = [meta.get_field(name) for name in names]
    columns = ", ".join(f"{db.ops.quote_name(field.column)} = %s" for field in fields)
    values = [[*(field.get_db_prep_save(getattr(row, field.attname), db) for field in fields), row.pk] for row in rows]
    with db.cursor() as cursor:
        cursor.executemany(f"UPDATE {meta.db_table} SET {columns} WHERE id = %s", values)


def insert_all(model: type[models.Model], columns: Sequence[str], values: Iterable[Sequence[Any]]) -> None:
    """For rows by the hundred thousand, where making a model of each would hold the ledger for seconds."""
    db = connections["default"]
    target = f"{model._meta.db_table} ({', '.join(map(db.ops.quote_name, columns))})"
    with db.cursor() as cursor:
        if db.vendor != "postgresql":
            cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(columns))})", values)  # type: ignore[arg-type]
            return
        with db.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in values:
                copy.write_row(row)


class JsonText(models.Field):
    """JSON kept as text. PostgreSQL's jsonb refuses NUL and reorders keys, which changes what a schema generates."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return None if value is None else loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"), allow_nan=False)

    def value_to_string(self, row: models.Model) -> Any:
        return self.value_from_object(row)
