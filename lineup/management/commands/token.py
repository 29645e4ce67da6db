from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError

from lineup import startup
from planner.db import turn
from planner.models import ApiToken, AuditEvent, Role, User


class Command(BaseCommand):
    help = "Print a new API token, creating the user and the database if need be."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--admin", action="store_true", help="make the user an admin")

    def handle(self, *args: Any, user: str, admin: bool, **options: Any) -> None:
        startup.migrate()
        with turn():
            person = User.objects.filter(username=user).first() or User(username=user)
            if not person.is_active:
                raise CommandError(f"{user} is deactivated. An admin can change that on the People page.")
            if not person.pk:
                person.set_unusable_password()
            if admin:
                person.role = Role.ADMIN
            try:
                person.full_clean()
            except ValidationError as invalid:
                raise CommandError(" ".join(invalid.messages)) from None
            person.save()
            AuditEvent.record(None, f"made an API token for {person} ({person.role})")
            token = ApiToken.issue(person, "command line")
        self.stdout.write(token)
