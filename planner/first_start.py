"""What is waiting for the first person who opens Lineup."""

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX

from planner.checkpoints import local_engine_installed
from planner.contracts import CONTRACTS
from planner.db import turn
from planner.models import Invitation, Role, Route, User

EXAMPLE_PROMPT = "Write a one-sentence slogan for a coffee shop on the Moon."


def add_local_route() -> None:
    with turn():
        if local_engine_installed() and not Route.objects.exists():
            Route.objects.create(name="local-smollm2", kind="transformers", **CONTRACTS["transformers"].preset)


def setup_token() -> str | None:
    """A fresh link for the first admin, until there is one who can sign in."""
    with turn():
        admins = User.objects.filter(role=Role.ADMIN, is_active=True)
        if admins.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists():
            return None
        Invitation.objects.filter(inviter=None, user=None).delete()
        return Invitation.issue(Role.ADMIN)
