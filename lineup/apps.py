from django.apps import AppConfig


class LineupConfig(AppConfig):
    name = "lineup"

    def ready(self) -> None:
        import lineup.celery  # noqa: F401 - makes ours the app that tasks are sent through
