"""Forms whose changes go on the audit log."""

from typing import Any

from django import forms

from planner.db import turn
from planner.models import AuditEvent, User
from planner.values import excerpt


class AuditedForm(forms.ModelForm):
    # Only that these changed is logged.
    secret_fields: tuple[str, ...] = ()
    unlogged_fields: tuple[str, ...] = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def subject(self) -> str:
        raise NotImplementedError

    def apply(self, actor: User) -> bool:
        """Validate and save in one turn, so that what validation saw (a free name, another admin) still holds."""
        with turn():
            if not self.is_valid():
                return False
            new = self.instance.pk is None
            changes = {
                str(self[name].label): ["", "changed"]
                if name in self.secret_fields
                else ["" if new else _shown(self[name].initial), _shown(self.cleaned_data[name])]
                for name in self.changed_data
                if name not in self.unlogged_fields
            }
            self.save()
            if changes or new:
                AuditEvent.record(actor, f"{'added' if new else 'changed'} {self.subject()}", changes)
        return True


def _shown(value: Any) -> str:
    if hasattr(value, "__iter__") and not isinstance(value, str):
        value = ", ".join(map(str, value))
    return excerpt("" if value is None else str(getattr(value, "name", value)), 200)
