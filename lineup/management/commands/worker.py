import itertools
import signal
import socket
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection

from lineup import startup
from runs.models import Heartbeat
from runs.worker.service import Service, available_queues


class Command(BaseCommand):
    help = "Start a worker for a site that has a broker."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--queues", help="http, local, or http,local. By default, all that are installed.")
        parser.add_argument("--check", action="store_true", help="only exit 0 if a worker on this host holds a lease")

    def handle(self, *args: Any, queues: str | None, check: bool, **options: Any) -> None:
        if check:
            if not Heartbeat.alive().filter(host=socket.gethostname()).exists():
                raise CommandError("No worker on this host holds a lease.")
            return
        if not settings.BROKER_URL:
            raise CommandError("Set LINEUP_BROKER_URL. Without a broker, `lineup serve` runs its own worker.")
        chosen = queues.split(",") if queues else available_queues()
        if not set(chosen) <= set(available_queues()):
            raise CommandError(
                f"The queues here are {', '.join(available_queues())}. `local` needs the extra of that name."
            )
        startup.migrate()
        connection.close()
        service = Service(chosen)
        # A second signal gives the grace period up.
        graces = itertools.chain([settings.GRACE], itertools.repeat(0))
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: service.stop(next(graces)))
        service.start()
        self.stdout.write(f"Lineup worker ready for: {', '.join(chosen)}")
        self.stdout.flush()
        startup.tune()
        service.wait()
