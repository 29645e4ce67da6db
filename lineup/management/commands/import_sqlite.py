from argparse import ArgumentParser
from itertools import islice
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management.base import BaseCommand, CommandError
from django.core.management.color import no_style
from django.db import connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor

from lineup import startup
from planner.models import Route, User

SOURCE = "source"
# Rows can hold whole replies, so few are in memory at once.
AT_A_TIME = 200


class Command(BaseCommand):
    help = "Copy a stopped Lineup's SQLite database into the empty PostgreSQL one at LINEUP_DATABASE_URL."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if connection.vendor != "postgresql":
            raise CommandError("Set LINEUP_DATABASE_URL to the PostgreSQL database that is to be filled.")
        if not file.is_file():
            raise CommandError(f"There is no file {file}.")
        source = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": file}}
        connections.settings[SOURCE] = connections.configure_settings(source)["default"]
        executor = MigrationExecutor(connections[SOURCE])
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError(f"{file} is not of this version. Run `lineup migrate` on it first.")
        if lost := [route.name for route in Route.objects.using(SOURCE) if route.key_lost]:
            raise CommandError(
                f"The key of {lost[0]} cannot be read. Set LINEUP_SECRET_KEY to the text of the file secret-key."
            )
        startup.migrate()
        if User.objects.exists():
            raise CommandError("The PostgreSQL database already has users. Nothing was copied.")

        models = [model for app in ("planner", "runs") for model in apps.get_app_config(app).get_models(True)]
        # Foreign keys are checked at the commit, so the order of the tables does not matter.
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"TRUNCATE {', '.join(model._meta.db_table for model in models)} CASCADE")
            for model in models:
                rows = model._base_manager.using(SOURCE).order_by("pk").iterator(AT_A_TIME)
                while some := list(islice(rows, AT_A_TIME)):
                    model._base_manager.using("default").bulk_create(some)
            # The search index is not copied. Workers build it again.
            apps.get_model("runs.Run").objects.filter(erased_at=None).update(indexed=False)
            for statement in connection.ops.sequence_reset_sql(no_style(), models):
                cursor.execute(statement)
        self.stdout.write(
            f"Copied {apps.get_model('runs.Run').objects.count():,} runs and {Route.objects.count()} routes."
        )
