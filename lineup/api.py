"""The API's wiring: tokens, errors as problems, and the OpenAPI description."""

from dataclasses import asdict
from typing import Any

from django.core.exceptions import PermissionDenied, RequestDataTooBig
from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.security import HttpBearer

from planner.api import bodies, plans, routes
from planner.db import OUTAGE
from planner.models import User
from planner.problems import Problem, Refused, error
from planner.values import digest
from runs.api import batches, runs


class Token(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return User.objects.filter(tokens__hashed=digest(token), is_active=True).first()


class Api(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"] |= bodies.SCHEMAS
        return schema


# The interactive docs would load their scripts from a CDN.
api = Api(title="Lineup", version="1", auth=Token(), docs_url=None, urls_namespace="api")
for module in (routes, plans, runs, batches):
    api.add_router("", module.router)


def answer(request: HttpRequest, status: int, problems: list[Problem]) -> HttpResponse:
    return api.create_response(request, {"problems": [asdict(problem) for problem in problems]}, status=status)


def as_problems(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """A wrong path or method is answered before any call is reached, and so not in JSON."""
    if response.status_code == 405:
        allowed = response["Allow"]
        response = answer(request, 405, [error("method-not-allowed", "", f"This path takes {allowed}.")])
        response["Allow"] = allowed
    elif response.status_code == 404 and response["Content-Type"].startswith("text/html"):
        response = answer(request, 404, [error("not-found", "", "There is no such call. See /api/v1/openapi.json.")])
    return response


@api.exception_handler(Refused)
def refused(request: HttpRequest, fault: Refused) -> HttpResponse:
    return answer(request, 422, fault.problems)


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, fault: ValidationError) -> HttpResponse:
    # Never the input itself, which may be a key.
    found = [
        (one["type"], [str(step) for step in one["loc"][1:] if step != "body"], one["msg"]) for one in fault.errors
    ]
    codes = {"missing": "field-required", "extra_forbidden": "unknown-field"}
    return answer(
        request, 422, [error(codes.get(kind, "value-invalid"), ".".join(path), text) for kind, path, text in found]
    )


def plainly(kind: type[Exception], status: int, code: str, message: str = "") -> None:
    api.add_exception_handler(
        kind, lambda request, fault: answer(request, status, [error(code, "", message or str(fault))])
    )


plainly(AuthenticationError, 401, "token-required", "Send a valid API token as Authorization: Bearer TOKEN.")
plainly(PermissionDenied, 403, "forbidden")
plainly(Http404, 404, "not-found", "There is no such thing.")
plainly(HttpError, 400, "body-invalid", "The body is not JSON.")
plainly(RequestDataTooBig, 413, "body-too-large", "The body is over the limit of 64 MB.")
for outage in OUTAGE:
    plainly(outage, 503, "database-unreachable", "The database is unreachable. Try again shortly.")
