"""One form validates a route, for its page and for the API."""

import re
import ssl
from typing import Any

from django import forms
from django.forms.models import model_to_dict

from planner import addresses, vault
from planner.contracts import CONTRACTS
from planner.filters import short
from planner.forms.audited import AuditedForm
from planner.models import Role, Route, User
from planner.values import Json

HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+):[ \t]*([!-~][ -~]*)")
OWN_HEADERS = ("host", "content-length", "content-type", "transfer-encoding", "connection", "accept-encoding", "expect")
HTTP_ONLY = (
    "base_url", "api_key", "secret_headers", "forget_secrets", "ca_certificate", "stall_seconds",
    "indexed_streams", "supports_n", "offers_logprobs", "opens_thinking",
)  # fmt: skip
# Kept in the page when it is shown again with errors, since the server never sends a secret back.
SECRET = {"hx-preserve": "true", "autocomplete": "off", "spellcheck": "false"}


def preset(kind: str) -> Route:
    return Route(kind=kind, **CONTRACTS[kind].preset)


def switch(default: str, on: str, off: str) -> forms.Select:
    widget = forms.NullBooleanSelect()
    widget.choices = [("unknown", default), ("true", on), ("false", off)]
    return widget


class Unechoed(forms.Textarea):
    def format_value(self, value: Any) -> None:
        return None


class RouteForm(AuditedForm):
    api_key = forms.RegexField(
        r"^[!-~]*\Z",
        label="API key",
        strip=True,
        required=False,
        max_length=8192,
        widget=forms.PasswordInput(SECRET | {"autocomplete": "new-password"}),
        error_messages={"invalid": "A key has no spaces and no characters beyond ASCII. Paste it without “Bearer”."},
        help_text="Encrypted, and never shown again.",
    )
    secret_headers = forms.CharField(
        required=False,
        max_length=16_384,
        widget=Unechoed(SECRET | {"rows": 2}),
        help_text="One a line, as Name: value. Never shown again.",
    )
    forget_secrets = forms.BooleanField(required=False, label="Forget the stored key and headers")
    no_limit = forms.BooleanField(required=False, label="No monthly limit")
    secret_fields = ("api_key", "secret_headers")
    unlogged_fields = ("no_limit",)

    class Meta:
        model = Route
        fields = [
            "name", "model", "base_url", "ca_certificate", "default_cap", "default_thinking",
            "max_candidates", "max_cap", "context_length", "max_concurrency", "requests_per_minute", "stall_seconds",
            "indexed_streams", "supports_n", "offers_logprobs", "opens_thinking",
            "metered", "input_price", "cached_price", "output_price", "monthly_tokens", "monthly_dollars",
            "restricted", "members", "enabled",
        ]  # fmt: skip
        widgets = {
            "base_url": forms.TextInput({"autocomplete": "url"}),
            "model": forms.TextInput({"list": "models"}),
            "default_thinking": switch("The model's default", "On", "Off"),
            "offers_logprobs": switch("As usual for this kind", "It has them", "It has none"),
            "ca_certificate": forms.Textarea({"rows": 3, "placeholder": "-----BEGIN CERTIFICATE-----"}),
            "members": forms.CheckboxSelectMultiple,
        }
        help_texts = {"base_url": "Up to, but not including, /chat/completions."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        route = self.instance
        self.key_lost = route.key_lost
        self.fields["members"].queryset = User.objects.filter(role=Role.MEMBER).order_by("username")  # type: ignore[attr-defined]
        self.initial.update(
            {name: short(value) for name, value in self.initial.items() if name.endswith("_price") and value}
        )
        self.fields["base_url"].required = True
        unused = {"forget_secrets"} if not route.sealed else set()
        unused |= {"no_limit"} if route.pk else set()
        unused |= set() if route.contract.n_by_route else {"supports_n"}
        for name in unused | set(HTTP_ONLY if route.contract.engine == "local" else ()):
            del self.fields[name]
        if route.sealed and not self.key_lost:
            self.fields["api_key"].widget.attrs["placeholder"] = "Stored. Leave empty to keep it."

    @classmethod
    def from_api(cls, route: Route, body: Json) -> "RouteForm":
        """What the body leaves out stays as it is, or as the kind's preset has it."""
        if headers := body.get("secret_headers"):
            body = body | {"secret_headers": "\n".join(f"{name}: {value}" for name, value in headers.items())}
        form = cls(model_to_dict(route) | {"no_limit": True} | body, instance=route)
        # The API does not set them, and one who has since changed role would fail the form.
        del form.fields["members"]
        return form

    def subject(self) -> str:
        return f"route {self.instance.name}"

    def clean_base_url(self) -> str:
        try:
            return addresses.base_url(self.cleaned_data["base_url"])
        except ValueError as fault:
            raise forms.ValidationError(str(fault)) from None

    def clean_secret_headers(self) -> dict[str, str]:
        headers = {}
        for number, line in enumerate(self.cleaned_data["secret_headers"].splitlines(), 1):
            match = HEADER.fullmatch(line.strip())
            if line.strip() and (not match or match[1].lower() in OWN_HEADERS):
                raise forms.ValidationError(
                    f"Line {number} is not “Name: value” in ASCII, or is a header that Lineup sets."
                )
            if match:
                headers[match[1].title()] = match[2]
        return headers

    def clean_ca_certificate(self) -> str:
        pem: str = self.cleaned_data["ca_certificate"]
        try:
            if "PRIVATE KEY" in pem:
                raise ValueError
            if pem:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError, TypeError):
            raise forms.ValidationError("Paste the CA's certificate in PEM form, and no private key.") from None
        return pem

    def clean(self) -> None:
        super().clean()
        data, route = self.cleaned_data, self.instance
        prices = [data.get(name) is not None for name in ("input_price", "output_price")]
        if not all(prices) and (any(prices) or data.get("cached_price") is not None):
            self.add_error(
                "output_price" if prices[0] else "input_price", "Give both an input and an output price, or neither."
            )
        elif all(prices) and (data.get("cached_price") or 0) > data["input_price"]:
            self.add_error("cached_price", "Cached input cannot cost more than input.")
        elif data.get("monthly_dollars") is not None and not all(prices):
            self.add_error("monthly_dollars", "A limit in dollars needs the route's prices.")
        limited = data.get("monthly_tokens") is not None or data.get("monthly_dollars") is not None
        if (
            route.pk is None
            and data.get("metered")
            and not limited
            and not data.get("no_limit")
            and "monthly_dollars" in data
        ):
            self.add_error("monthly_tokens", "This route is billed. Set a monthly limit, or tick “No monthly limit”.")
        largest = min(filter(None, [data.get("max_cap"), route.contract.max_cap]), default=None)
        if largest and (data.get("default_cap") or 0) > largest:
            self.add_error("default_cap", f"This is above the largest cap, {largest:,}.")
        if data.get("model", route.model) != route.model or self._moved():
            route.findings = {}
        if "api_key" in self.fields and (credentials := self.credentials()) is not None:
            route.sealed = vault.seal(credentials)

    def credentials(self) -> vault.Credentials | None:
        """A stored secret is only ever sent to the address that it was entered for."""
        data = self.cleaned_data
        typed = vault.Credentials(data.get("api_key") or "", data.get("secret_headers") or {})
        if not self.instance.sealed or data.get("forget_secrets") or (self.key_lost and typed):
            return typed
        if self.key_lost:
            self.add_error(
                "api_key", "The stored key cannot be read, because Lineup's secret key has changed. Enter it again."
            )
            return None
        stored = vault.unseal(self.instance.sealed)
        if not self._moved():
            return vault.Credentials(typed.api_key or stored.api_key, typed.headers or stored.headers)
        for name, had, has in (
            ("api_key", stored.api_key, typed.api_key),
            ("secret_headers", stored.headers, typed.headers),
        ):
            if had and not has:
                self.add_error(name, "The address has changed, so enter this again, or tick “Forget the stored key”.")
        return typed

    def _moved(self) -> bool:
        return self.cleaned_data.get("base_url", self.instance.base_url) != self.instance.base_url
