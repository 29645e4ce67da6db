"""Database plumbing that the ledger leans on."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection, connections, models, transaction
from django.db.models.base import ModelState

from planner.values import dumps, loads

Model = TypeVar("Model", bound=models.Model)
LEDGER_LOCK = 0x4C696E65
ROWS_A_STATEMENT = 256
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


def load_all(model: type[Model], column: str, ids: Iterable[int | None], without: tuple[str, ...] = ()) -> list[Model]:
    """The rows whose column is among the ids. Compiling and hydrating cost the ORM several times the query itself."""
    wanted = [one for one in ids if one is not None]
    if not wanted:
        return []
    db, rows = connections["default"], []
    select, names, converters = _reading(model, without)
    with db.cursor() as cursor:
        cursor.execute(f"{select} WHERE {column} IN ({', '.join(['%s'] * len(wanted))})", wanted)
        for values in cursor.fetchall():
            # As unpickling does it. A field that is left out is deferred.
            row = model.__new__(model)
            fields = row.__dict__ = dict(zip(names, values, strict=True))
            for name, convert, source in converters:
                if fields[name] is not None:
                    fields[name] = convert(fields[name], source, db)
            row._state = ModelState()
            row._state.adding, row._state.db = False, db.alias
            rows.append(row)
    return rows


@cache
def _reading(model: Any, without: tuple[str, ...]) -> tuple[str, list[str], list[tuple[str, Any, Any]]]:
    table = model._meta.db_table
    sources = {field.attname: field.get_col(table) for field in model._meta.fields if field.name not in without}
    converters = [
        (name, convert, source)
        for name, source in sources.items()
        for convert in (*connection.ops.get_db_converters(source), *source.get_db_converters(connection))
    ]
    columns = ", ".join(f'"{source.target.column}"' for source in sources.values())
    return f"SELECT {columns} FROM {table}", list(sources), converters


def save_all(rows: Sequence[models.Model], names: Sequence[str]) -> None:
    """Like `bulk_update`, whose CASE expressions cost far more to build than these updates do to run."""
    if rows:
        columns, values = _prepared(rows, (*names, "id"))
        assignments = ", ".join(f"{column} = %s" for column in columns[:-1])
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {rows[0]._meta.db_table} SET {assignments} WHERE id = %s", values)


def create_all(rows: Sequence[models.Model], replacing: str = "") -> None:
    """Like `bulk_create` at a quarter of its cost. `replacing` names the unique columns of rows to overwrite."""
    if not rows:
        return
    meta = rows[0]._meta
    columns, values = _prepared(rows, tuple(field.name for field in meta.fields if not field.primary_key))
    marks = f"({', '.join(['%s'] * len(columns))})"
    assignments = ", ".join(f"{column} = excluded.{column}" for column in columns)
    overwrite = f"ON CONFLICT ({replacing}) DO UPDATE SET {assignments}" if replacing else ""
    with connection.cursor() as cursor:
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            some = values[start : start + ROWS_A_STATEMENT]
            insert = f"INSERT INTO {meta.db_table} ({', '.join(columns)}) VALUES {', '.join([marks] * len(some))}"
            cursor.execute(f"{insert} {overwrite} RETURNING id", list(chain.from_iterable(some)))
            for row, (pk,) in zip(rows[start:], cursor.fetchall(), strict=False):
                row.pk, row._state.adding = pk, False


def _prepared(rows: Sequence[models.Model], names: tuple[str, ...]) -> tuple[list[str], list[list[Any]]]:
    db = connections["default"]
    columns, read, converted = _layout(type(rows[0]), names)
    values = [list(read(row)) for row in rows]
    for at, field in converted:
        for row in values:
            if row[at] is not None:
                row[at] = field.get_db_prep_value(row[at], db)
    return columns, values


@cache
def _layout(model: Any, names: tuple[str, ...]) -> tuple[list[str], Any, list[tuple[int, Any]]]:
    """Numbers, text and bytes go to the driver as they are."""
    fields = [model._meta.get_field(name) for name in names]
    converted = [(at, field) for at, field in enumerate(fields) if isinstance(field, JsonText | models.DateField)]
    return [f'"{field.column}"' for field in fields], attrgetter(*(field.attname for field in fields)), converted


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
        return None if value is None else dumps(value).decode()

    def value_to_string(self, row: models.Model) -> Any:
        return self.value_from_object(row)
