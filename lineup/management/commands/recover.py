from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.urls import reverse

from lineup import startup
from planner.db import turn
from planner.models import Role, User
from planner.people import reset_access


class Command(BaseCommand):
    help = "Make a user an active admin, lift any lock-out, and print a one-time link that sets a new password."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")

    def handle(self, *args: Any, user: str, **options: Any) -> None:
        startup.migrate()
        with turn():
            person = User.objects.filter(username=user).first()
            if person is None:
                admins = ", ".join(User.objects.filter(role=Role.ADMIN).values_list("username", flat=True))
                raise CommandError(f"There is no user {user}. The admins are: {admins or 'nobody yet'}.")
            person.role, person.is_active = Role.ADMIN, True
            token = reset_access(person, by=None)
        self.stdout.write(startup.site_url() + reverse("join", args=[token]))
