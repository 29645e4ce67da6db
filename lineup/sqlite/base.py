"""SQLite whose writers queue up.

SQLite's own lock is polled, so a busy writer can starve the others into "database is locked".
Here every write of the process, from a page or from the worker, waits its turn in order.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base


class FairLock:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._line: deque[threading.Event] = deque()

    def acquire(self) -> None:
        mine = threading.Event()
        with self._guard:
            self._line.append(mine)
            self._line[0].set()
        mine.wait()

    def release(self) -> None:
        with self._guard:
            self._line.popleft()
            if self._line:
                self._line[0].set()


WRITERS = FairLock()


class Cursor(base.SQLiteCursorWrapper):
    def convert_query(self, query: str, *, param_names: Any = None) -> str:
        # Django's regular expression costs more than running an insert with thousands of values.
        if param_names is None and "%%" not in query:
            return query.replace("%s", "?")
        return super().convert_query(query, param_names=param_names)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._has_turn = False
        self.execute_wrappers.append(self._in_turn)

    def create_cursor(self, name: str | None = None) -> Cursor:
        return self.connection.cursor(factory=Cursor)

    def _in_turn(self, execute: Callable[..., Any], sql: str, *args: Any) -> Any:
        if not self._has_turn and sql.startswith(("BEGIN", "INSERT", "UPDATE", "DELETE", "PRAGMA wal_")):
            WRITERS.acquire()
            self._has_turn = True
        return self._yielding(execute, sql, *args)

    def _yielding(self, step: Callable[..., Any], *args: Any) -> Any:
        """Give the turn up if the step leaves no transaction open."""
        try:
            return step(*args)
        finally:
            if not (self.connection and self.connection.in_transaction):
                self._give_turn_up()

    def _give_turn_up(self) -> None:
        if self._has_turn:
            self._has_turn = False
            WRITERS.release()

    def _commit(self) -> None:
        self._yielding(super()._commit)  # type: ignore[misc]

    def _rollback(self) -> None:
        self._yielding(super()._rollback)  # type: ignore[misc]

    def _close(self) -> None:
        super()._close()  # type: ignore[misc]
        self._give_turn_up()
