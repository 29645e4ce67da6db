from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from planner import vault
from planner.contracts import CONTRACTS
from planner.contracts.base import Contract
from planner.db import JsonText
from planner.models.people import User
from planner.models.spending import Limited
from planner.plan import MAX_CANDIDATES, MAX_CAP, MAX_DEADLINE
from planner.route import Findings, Prices, RouteSpec


def kinds() -> list[tuple[str, str]]:
    """A callable, so that a new contract needs no migration."""
    return [(kind, contract.label) for kind, contract in CONTRACTS.items()]


def whole(label: str, most: int, default: int | None = None) -> Any:
    """From 1 to `most`, and optional unless it has a default."""
    options: dict[str, Any] = {"default": default} if default else {"null": True, "blank": True}
    return models.IntegerField(label, validators=[MinValueValidator(1), MaxValueValidator(most)], **options)


def price(label: str) -> Any:
    return models.DecimalField(
        label, max_digits=10, decimal_places=6, null=True, blank=True, validators=[MinValueValidator(0)]
    )


class Route(Limited):
    name = models.CharField(
        max_length=80,
        unique=True,
        validators=[RegexValidator(r"^[^\x00-\x1f]+\Z", "A name is one line of text.")],
        error_messages={"unique": "Another route has this name."},
    )
    kind = models.CharField(max_length=30, choices=kinds)
    model = models.CharField(max_length=300)
    base_url = models.CharField("Address", max_length=500, blank=True)
    sealed = models.TextField(blank=True, editable=False)
    ca_certificate = models.TextField("Private CA certificate", blank=True)

    default_cap = whole("Default cap", MAX_CAP, 512)
    default_thinking = models.BooleanField("Thinking", null=True, blank=True)
    max_candidates = whole("Most candidates a run", MAX_CANDIDATES, 4)
    max_cap = whole("Largest cap", MAX_CAP)
    context_length = whole("Context length", 100_000_000)
    max_concurrency = whole("Requests at a time", 4096, 8)
    requests_per_minute = whole("Requests a minute", 1_000_000)
    stall_seconds = whole("Silence allowed, in seconds", MAX_DEADLINE, 120)

    indexed_streams = models.BooleanField("Streams number their candidates", default=True)
    supports_n = models.BooleanField("n works on this server", default=False)
    offers_logprobs = models.BooleanField("Token probabilities", null=True, blank=True)
    opens_thinking = models.BooleanField("The chat template opens <think> itself", default=False)

    metered = models.BooleanField("Somebody bills for this route", default=False)
    input_price = price("Input")
    cached_price = price("Cached input")
    output_price = price("Output")

    restricted = models.BooleanField("Only admins and the members ticked below may use it", default=False)
    members = models.ManyToManyField(User, blank=True, related_name="routes")
    enabled = models.BooleanField(default=True)
    archived = models.BooleanField(default=False)
    findings = JsonText(default=dict, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def usable_by(cls, user: User) -> models.QuerySet["Route"]:
        routes = cls.objects.filter(enabled=True, archived=False)
        return (
            routes if user.is_admin else routes.filter(models.Q(restricted=False) | models.Q(pk__in=user.routes.all()))
        )

    @property
    def contract(self) -> Contract:
        return CONTRACTS[self.kind]

    @property
    def key_lost(self) -> bool:
        try:
            vault.unseal(self.sealed)
        except vault.KeyLost:
            return True
        return False

    def spec(self) -> RouteSpec:
        prices = None
        if self.input_price is not None and self.output_price is not None:
            cached = None if self.cached_price is None else str(self.cached_price)
            prices = Prices(input=str(self.input_price), output=str(self.output_price), cached=cached)
        copied = {name: getattr(self, name) for name in RouteSpec.model_fields.keys() - {"prices", "findings"}}
        return RouteSpec(**copied, prices=prices, findings=Findings(**self.findings))
