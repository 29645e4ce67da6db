"""Letting people in, and shutting them out."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from axes.utils import reset as lift_lockout
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django_htmx.middleware import HtmxDetails

from planner.models import AuditEvent, Invitation, User

View = TypeVar("View", bound=Callable[..., Any])


def person(request: HttpRequest) -> User:
    """Who is asking, by session on a page and by token on the API."""
    return cast(User, getattr(request, "auth", None) or request.user)


def _only(allowed: Callable[[User], bool], refusal: str) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            if not allowed(person(request)):
                raise PermissionDenied(refusal)
            return view(request, *args, **kwargs)

        return cast(View, guarded)

    return decorate


admins_only = _only(lambda user: user.is_admin, "Only admins can do that.")
runners_only = _only(
    lambda user: user.may_run, "Viewers can read runs but not make or change them. An admin can change your role."
)


def reset_access(user: User, by: User | None) -> str:
    """End every way in that the user has, and return the token of a link that sets a new password."""
    # Sessions are tied to the password's hash, so they end with it.
    user.set_unusable_password()
    user.save()
    user.tokens.all().delete()
    withdraw_links(user)
    lift_lockout(username=user.username)
    AuditEvent.record(by, f"reset the access of {user}")
    return Invitation.issue(user.role, user=user, inviter=by)


def withdraw_links(user: User) -> None:
    """Links for them, and links from them, which would otherwise let them back in under another name."""
    user.links.all().delete()
    user.invitations.all().delete()


def is_htmx(request: HttpRequest) -> bool:
    return bool(HtmxDetails(request))
