import secrets
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.utils import timezone

from planner.models.spending import Limited
from planner.values import digest

LINK_LIFE = timedelta(days=7)


class Role(models.TextChoices):
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"


class User(AbstractBaseUser, Limited):
    username = models.CharField(
        max_length=150,
        unique=True,
        validators=[UnicodeUsernameValidator()],
        error_messages={"unique": "Someone has that name already."},
    )
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)
    is_active = models.BooleanField("Active", default=True)

    objects = BaseUserManager["User"]()
    USERNAME_FIELD = "username"

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def may_run(self) -> bool:
        return self.role != Role.VIEWER

    def may_manage(self, owner_id: int) -> bool:
        return self.is_admin or (self.may_run and owner_id == self.pk)


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=80)
    # The token is 256 random bits, so a fast hash is enough.
    hashed = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4)
    created_at = models.DateTimeField(default=timezone.now)

    @classmethod
    def issue(cls, user: User, name: str) -> str:
        token = "lu_" + secrets.token_urlsafe(32)
        cls.objects.create(user=user, name=name, hashed=digest(token), ending=token[-4:])
        return token


class Invitation(Limited):
    """A one-time link. It makes a new user with its allowance, or, where it names one, sets that user's password."""

    hashed = models.CharField(max_length=64, unique=True)
    role = models.CharField(max_length=10, choices=Role)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="links")
    # Null for a link that the server printed.
    inviter = models.ForeignKey(User, models.CASCADE, null=True, related_name="invitations")
    expires_at = models.DateTimeField()

    @classmethod
    def issue(cls, role: str, user: User | None = None, inviter: User | None = None, **allowance: Any) -> str:
        token = secrets.token_urlsafe(32)
        expiry = timezone.now() + LINK_LIFE
        cls.objects.create(hashed=digest(token), role=role, user=user, inviter=inviter, expires_at=expiry, **allowance)
        return token

    @classmethod
    def open(cls) -> models.QuerySet["Invitation"]:
        return cls.objects.filter(expires_at__gt=timezone.now())
