"""The `lineup` command, which is Django's own with our settings."""

import os
import sys

HELP = """Lineup: plan, run and inspect several candidate outputs from a language model.

  lineup serve [--host H] [--port P]   start the site, and its worker unless a broker is set
  lineup worker [--queues Q]           start a worker for a site that has a broker
  lineup token USER [--admin]          print a new API token, creating the user if need be
  lineup check PLAN [--rows FILE]      ask a running Lineup what is wrong with a plan
  lineup run PLAN [--rows FILE]        launch it, wait, and print the result
  lineup recover USER                  print a link that lets an admin back in
  lineup import_sqlite FILE            move a SQLite database into PostgreSQL

Add --help to any of them. Django's commands, such as migrate, work too; `lineup help` lists them."""


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "lineup.settings")
    # Whatever Lineup writes, the database first of all, is its owner's alone.
    os.umask(0o077)
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(HELP)
        return
    # Django has a `check` too, which takes only options.
    if sys.argv[1] == "run" or (sys.argv[1] == "check" and sys.argv[2:] and "--deploy" not in sys.argv):
        from lineup import client

        client.main(sys.argv[1:])
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    try:
        settings.INSTALLED_APPS  # noqa: B018 - Django would hide a bad setting behind "unknown command"
        execute_from_command_line(["lineup", *sys.argv[1:]])
    except ImproperlyConfigured as fault:
        sys.exit(f"lineup: {fault}")
    except OperationalError as fault:
        sys.exit(f"lineup: cannot use the database: {fault}")
