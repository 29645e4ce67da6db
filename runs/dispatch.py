"""Tell the workers, through Celery, that a queue has work.

The message names no attempt. A worker claims whatever is due, so one that is delivered twice does nothing twice,
and one that is lost only leaves the work to the next sweep.
"""

import logging
import queue
import threading
from collections.abc import Callable
from functools import cache

from celery import shared_task

log = logging.getLogger(__name__)
# Set by the worker that runs in this process.
listeners: list[Callable[[], object]] = []


@shared_task(name="lineup.draw")
def draw() -> None:
    for wake in listeners:
        wake()


def dispatch(queue_name: str) -> None:
    """Returns at once: a broker that hangs must not hold up a launch that is already on the record."""
    _outbox().put(queue_name)


@cache
def _outbox() -> queue.SimpleQueue[str]:
    outbox: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_publish, args=[outbox], name="dispatch", daemon=True).start()
    return outbox


def _publish(outbox: queue.SimpleQueue[str]) -> None:
    while True:
        names = {outbox.get()}
        while not outbox.empty():
            names.add(outbox.get())
        for name in names:
            try:
                draw.apply_async(queue=name, expires=60)
            except Exception as fault:
                log.warning(
                    "The broker is unreachable (%s). Workers will find the run at their next sweep.",
                    type(fault).__name__,
                )
