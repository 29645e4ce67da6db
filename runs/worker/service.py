"""A worker as a service: its loop in one thread, and the Celery consumer that wakes it in another."""

import threading
from functools import partial

import uvloop
from celery import current_app

from planner.checkpoints import local_engine_installed
from runs import dispatch
from runs.worker.worker import Worker


def available_queues() -> list[str]:
    return ["http", "local"] if local_engine_installed() else ["http"]


class Service:
    def __init__(self, queues: list[str]) -> None:
        self._worker = Worker(queues)
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._worker.run()], name="worker", daemon=True
        )
        self._wake = partial(self._loop.call_soon_threadsafe, self._worker.wake)

    def start(self) -> None:
        self._loop.run_until_complete(self._worker.join())
        self._thread.start()
        dispatch.listeners.append(self._wake)
        threading.Thread(target=self._consume, name="celery", daemon=True).start()

    def stop(self, grace: float) -> None:
        """Returns at once, so a signal handler may call it."""
        self._loop.call_soon_threadsafe(self._worker.stop, grace)

    def wait(self) -> None:
        self._thread.join()
        dispatch.listeners.remove(self._wake)

    def _consume(self) -> None:
        # Without the command line's wrapper, which would take the signals. It holds no state, so it is never stopped.
        current_app.WorkController(
            hostname=f"lineup@{self._worker.id}",
            queues=self._worker.queues,
            pool="threads",
            concurrency=1,
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
        ).start()
