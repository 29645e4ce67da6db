"""The Celery app. Its messages carry nothing: the database is the queue of record."""

from celery import Celery
from django.conf import settings

app = Celery("lineup", broker=settings.BROKER_URL or "memory://localhost/", fixups=[])
app.set_default()
app.conf.update(
    task_ignore_result=True,
    task_publish_retry=False,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    # With a limit, the thread pool waits up to two seconds before it fetches more.
    worker_prefetch_multiplier=0,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    broker_transport_options=(
        {"socket_timeout": 5, "socket_connect_timeout": 2} if settings.BROKER_URL else {"polling_interval": 0.01}
    ),
)
