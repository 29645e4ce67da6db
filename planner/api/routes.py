from decimal import Decimal

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Router, Schema, Status

from planner.allowances import Month
from planner.contracts import CONTRACTS
from planner.forms.routes import RouteForm, preset
from planner.models import Route
from planner.people import admins_only, person
from planner.problems import Refused, error, refuse
from planner.values import Json, listing

router = Router(tags=["routes"])


class RouteChanges(Schema, extra="forbid"):
    name: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    secret_headers: dict[str, str] | None = None
    forget_secrets: bool = False
    ca_certificate: str | None = None
    default_cap: int | None = None
    default_thinking: bool | None = None
    max_candidates: int | None = None
    max_cap: int | None = None
    context_length: int | None = None
    max_concurrency: int | None = None
    requests_per_minute: int | None = None
    stall_seconds: int | None = None
    indexed_streams: bool = True
    supports_n: bool = False
    offers_logprobs: bool | None = None
    opens_thinking: bool = False
    metered: bool = False
    input_price: Decimal | None = None
    cached_price: Decimal | None = None
    output_price: Decimal | None = None
    monthly_tokens: int | None = None
    monthly_dollars: Decimal | None = None
    enabled: bool = True


class NewRoute(RouteChanges):
    name: str
    kind: str
    model: str


@router.get("routes")
def index(request: HttpRequest) -> list[Json]:
    user, month = person(request), Month()
    routes = Route.objects.all() if user.is_admin else Route.usable_by(user)
    return [_plain(route, user.is_admin) | {"tokens_this_month": month.spent(route).tokens} for route in routes]


@router.post("routes", response={201: Json})
@admins_only
def add(request: HttpRequest, body: NewRoute) -> Status[Json]:
    """What is left out comes from the kind's preset."""
    if body.kind not in CONTRACTS:
        raise refuse("value-invalid", f"The kind is one of {listing(list(CONTRACTS), 'or')}.", "kind")
    route = preset(body.kind)
    # A preset's prices are those of its own model.
    if body.model != route.model:
        route.input_price = route.cached_price = route.output_price = None
    return Status(201, _save(request, route, body))


@router.patch("routes/{int:pk}")
@admins_only
def change(request: HttpRequest, pk: int, body: RouteChanges) -> Json:
    return _save(request, get_object_or_404(Route, pk=pk), body)


def _save(request: HttpRequest, route: Route, body: RouteChanges) -> Json:
    given = body.model_dump(exclude_unset=True, exclude={"kind"})
    if any(
        isinstance(value, str) and any("\ud800" <= letter <= "\udfff" for letter in value) for value in given.values()
    ):
        raise refuse("value-invalid", "The route holds half of a surrogate pair, which is not text.")
    form = RouteForm.from_api(route, given)
    for name in ("base_url", "api_key", "secret_headers", "ca_certificate"):
        if given.get(name) and name not in form.fields:
            raise refuse("feature-not-supported", f"A local route calls no server, so it takes no {name}.", name)
    if not form.apply(person(request)):
        raise Refused(
            [error("value-invalid", name, str(message)) for name, found in form.errors.items() for message in found]
        )
    return _plain(route, True)


def _plain(route: Route, for_admin: bool) -> Json:
    shared = ("max_concurrency", "requests_per_minute", "monthly_tokens", "monthly_dollars", "enabled", "archived")
    plain = route.spec().model_dump() | {name: getattr(route, name) for name in shared}
    return plain | {"has_key": bool(route.sealed), "key_lost": route.key_lost} if for_admin else plain
