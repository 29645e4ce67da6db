import asyncio
import socket
from argparse import ArgumentParser
from types import FrameType
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection
from django.urls import reverse

from lineup import startup
from lineup.asgi import application
from planner import first_start
from runs.live import READER
from runs.worker.service import Service, available_queues


class Server(uvicorn.Server):
    """Owns the signals: stop dispatch, end event streams, drain attempts, exit."""

    worker: Service | None = None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.worker:
            # A second signal gives the grace period up.
            self.worker.stop(0 if self.should_exit else settings.GRACE)
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        READER.close()
        await super().shutdown(sockets)
        if self.worker:
            await asyncio.to_thread(self.worker.wait)


class Command(BaseCommand):
    help = "Start the site, and its Celery worker unless a broker is set."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        try:
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
            )
        except (OSError, OverflowError) as fault:
            raise CommandError(f"Cannot listen on {host}:{port} ({fault}). Choose another with --port.") from None
        settings.ALLOWED_HOSTS.append(host)
        startup.migrate()
        first_start.add_local_route()
        token = first_start.setup_token()
        connection.close()

        config = uvicorn.Config(
            application, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=5
        )
        server = Server(config)
        if not settings.BROKER_URL:
            server.worker = Service(available_queues())
            server.worker.start()
        url = startup.site_url(host, listener.getsockname()[1])
        self.stdout.write(f"Lineup is at {url}{reverse('plan')} and keeps its data in {settings.DATA_DIR}")
        if token:
            self.stdout.write(
                f"\nOpen this one-time link to set up the first admin:\n\n  {url}{reverse('join', args=[token])}\n"
            )
        self.stdout.flush()
        startup.tune()
        server.run([listener])
