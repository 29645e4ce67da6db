"""Joining by link, one's own account, and the admins' list of people."""

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from planner.allowances import Month
from planner.db import turn
from planner.forms.people import InvitationForm, JoinForm, PersonForm
from planner.models import ApiToken, AuditEvent, Invitation, User
from planner.people import admins_only, person, reset_access, runners_only
from planner.values import digest


@login_not_required
@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    invitation = Invitation.open().filter(hashed=digest(token)).first()
    form = JoinForm(invitation, request.POST or None) if invitation else None
    if form and form.is_valid():
        if user := form.accept():
            login(request, user, backend="django.contrib.auth.backends.ModelBackend")
            return redirect("plan")
        form = None
    return render(request, "people/join.html", {"form": form, "invitation": invitation}, status=200 if form else 410)


@never_cache
def account(request: HttpRequest, new_token: str = "") -> HttpResponse:
    user = person(request)
    form = PasswordChangeForm(user, request.POST if "old_password" in request.POST else None)
    form.fields["old_password"].widget.attrs.pop("autofocus")
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed.")
        return redirect("account")
    context = {
        "form": form,
        "tokens": user.tokens.order_by("-pk"),
        "new_token": new_token,
        "spent": Month().spent(user),
    }
    return render(request, "people/account.html", context)


@require_POST
@runners_only
def add_token(request: HttpRequest) -> HttpResponse:
    name = " ".join(request.POST.get("name", "").replace("\0", "").split())[:80] or "unnamed"
    with turn():
        AuditEvent.record(person(request), f"made the API token “{name}”")
        token = ApiToken.issue(person(request), name)
    return account(request, token)


@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    with turn():
        token = get_object_or_404(person(request).tokens, pk=pk)
        AuditEvent.record(person(request), f"revoked the API token “{token.name}”")
        token.delete()
    return redirect("account")


@admins_only
@never_cache
def index(request: HttpRequest, token: str = "", purpose: str = "", form: InvitationForm | None = None) -> HttpResponse:
    month = Month()
    context = {
        "people": [(user, month.spent(user)) for user in User.objects.order_by("-is_active", "username")],
        "invitations": Invitation.open().filter(user=None, inviter__isnull=False).select_related("inviter"),
        "link": token and request.build_absolute_uri(reverse("join", args=[token])),
        "purpose": purpose,
        "form": form or InvitationForm(),
    }
    return render(request, "people/index.html", context)


@require_POST
@admins_only
def invite(request: HttpRequest) -> HttpResponse:
    form = InvitationForm(request.POST)
    if not form.is_valid():
        return index(request, form=form)
    role = form.cleaned_data["role"]
    limits = {str(form[name].label): ["", str(form.cleaned_data[name])] for name in form.changed_data if name != "role"}
    with turn():
        AuditEvent.record(person(request), f"invited a new {role}", limits)
        token = Invitation.issue(inviter=person(request), **form.cleaned_data)
    return index(request, token, f"lets one person join as {role}")


@require_POST
@admins_only
def withdraw(request: HttpRequest, pk: int) -> HttpResponse:
    with turn():
        get_object_or_404(Invitation, pk=pk).delete()
        AuditEvent.record(person(request), "withdrew an invitation")
    return redirect("people")


@admins_only
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    form = PersonForm(request.POST or None, instance=get_object_or_404(User, pk=pk))
    if form.is_bound and form.apply(person(request)):
        messages.success(request, f"Saved {form.instance}.")
        return redirect("people" if form.instance.is_admin or form.instance != person(request) else "runs")
    return render(request, "people/edit.html", {"form": form, "subject": form.instance})


@require_POST
@admins_only
def reset(request: HttpRequest, pk: int) -> HttpResponse:
    with turn():
        user = get_object_or_404(User, pk=pk)
        token = reset_access(user, person(request))
    if user == person(request):
        return redirect("join", token)
    return index(request, token, f"lets {user} set a new password. Their sessions and API tokens have ended")
