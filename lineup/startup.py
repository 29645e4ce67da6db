"""What the commands do before their own work."""

import gc
import sys

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

MIGRATION_LOCK = 0x4C696E66


def migrate() -> None:
    """Bring the database up to date. On PostgreSQL, processes that start together take turns."""
    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return
    _lock("pg_advisory_lock")
    try:
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    finally:
        _lock("pg_advisory_unlock")


def site_url(host: str = "127.0.0.1", port: int = 8000) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return settings.PUBLIC_URL or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


def _lock(function: str) -> None:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {function}(%s)", [MIGRATION_LOCK])


def tune() -> None:
    """For a process that will run for long, once everything is imported."""
    # What start-up made lives for good. Young objects mostly die by their counts, so collect them seldom.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # A page gives the interpreter up at every query, and by default waits 5 ms for a busy worker to give it back.
    sys.setswitchinterval(0.001)
