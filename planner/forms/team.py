from typing import Any

from django import forms

from planner.contracts.base import ENGINE_RANGES
from planner.forms.audited import AuditedForm
from planner.guard.snapshot import DEFAULT_PROFILE
from planner.models import Profile, Route, Team
from planner.plan import KNOBS


class TeamForm(AuditedForm):
    default_route = forms.ModelChoiceField(
        Route.objects.filter(archived=False), required=False, empty_label="The oldest"
    )

    class Meta:
        model = Team
        fields = ["default_route", "monthly_tokens", "monthly_dollars", "retention_days"]
        help_texts = {"retention_days": "Empty keeps it for good. Tokens and costs are always kept."}

    def subject(self) -> str:
        return "the team's settings"


class ProfileForm(AuditedForm):
    class Meta:
        model = Profile
        fields = ["name"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].disabled = self.instance.name == DEFAULT_PROFILE
        for knob in KNOBS:
            limits = ENGINE_RANGES[knob]
            self.fields[knob] = (forms.IntegerField if knob == "top_k" else forms.FloatField)(
                min_value=int(limits.low),
                max_value=None if limits.high is None else int(limits.high),
                required=knob in ("temperature", "top_p"),
                initial=self.instance.values.get(knob),
            )

    def subject(self) -> str:
        return f"profile {self.instance.name}"

    def save(self, commit: bool = True) -> Profile:
        self.instance.values = {knob: value for knob in KNOBS if (value := self.cleaned_data[knob]) is not None}
        return super().save(commit)
