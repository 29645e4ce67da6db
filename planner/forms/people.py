from typing import Any

from django import forms
from django.contrib.auth import password_validation

from planner.db import turn
from planner.forms.audited import AuditedForm
from planner.models import AuditEvent, Invitation, Role, User
from planner.people import withdraw_links


class InvitationForm(forms.ModelForm):
    role = forms.ChoiceField(
        choices={
            Role.MEMBER: "Member: plans and runs",
            Role.VIEWER: "Viewer: reads only",
            Role.ADMIN: "Admin: routes and people too",
        }
    )

    class Meta:
        model = Invitation
        fields = ["role", "monthly_tokens", "monthly_dollars"]


class JoinForm(forms.Form):
    username = forms.CharField(
        max_length=150,
        validators=User._meta.get_field("username").validators,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "username", "autocapitalize": "none"}),
    )
    password = forms.CharField(
        strip=False,
        validators=[password_validation.validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters.",
    )

    def __init__(self, invitation: Invitation, data: Any) -> None:
        super().__init__(data, label_suffix="")
        self.invitation = invitation
        self.user = invitation.user or User(**{name: getattr(invitation, name) for name in InvitationForm.Meta.fields})
        if invitation.user:
            self.fields["username"].initial, self.fields["username"].disabled = invitation.user.username, True

    def clean_username(self) -> str:
        name = User.normalize_username(self.cleaned_data["username"])
        other = User.objects.filter(username__iexact=name).exclude(pk=self.user.pk).first()
        # Whoever holds the server's own link may take over an account that `lineup token` made.
        if other and not self.invitation.inviter and not self.invitation.user and not other.has_usable_password():
            self.user, other.role, other.is_active = other, self.invitation.role, True
        elif other and not self.invitation.user:
            raise forms.ValidationError("Someone has that name already.")
        return name

    def accept(self) -> User | None:
        """None if the link was used, or the name taken, in the meantime."""
        user = self.user
        user.username = self.cleaned_data["username"]
        user.set_password(self.cleaned_data["password"])
        with turn():
            taken = User.objects.filter(username=user.username).exclude(pk=user.pk).exists()
            if taken or not user.is_active or not Invitation.objects.filter(pk=self.invitation.pk).delete()[0]:
                return None
            user.save()
            AuditEvent.record(user, "set a new password" if self.invitation.user_id else f"joined as {user.role}")
        return user


class PersonForm(AuditedForm):
    class Meta:
        model = User
        fields = ["role", "is_active", "monthly_tokens", "monthly_dollars"]

    def subject(self) -> str:
        return f"user {self.instance}"

    def clean(self) -> None:
        super().clean()
        stays = self.cleaned_data.get("role") == Role.ADMIN and self.cleaned_data.get("is_active")
        others = User.objects.filter(role=Role.ADMIN, is_active=True).exclude(pk=self.instance.pk)
        if self.instance.is_admin and not stays and not others.exists():
            self.add_error("role", "This is the last active admin. Make someone else an admin first.")

    def save(self, commit: bool = True) -> User:
        if {"role", "is_active"} & set(self.changed_data):
            withdraw_links(self.instance)
        return super().save(commit)
