"""What every page gets: a content security policy, and a sign-in unless its view says otherwise."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse
from django.utils.decorators import async_only_middleware

from lineup.api import as_problems
from planner.people import is_htmx

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


Handler = Callable[[HttpRequest], Awaitable[HttpResponse]]


# Async only, which spares every request two hops to a thread.
@async_only_middleware
def every_answer(get_response: Handler) -> Handler:
    async def handle(request: HttpRequest) -> HttpResponse:
        response = await get_response(request)
        if request.path.startswith("/api/"):
            response = as_problems(request, response)
        response["Content-Security-Policy"] = POLICY
        response.setdefault("Cache-Control", "private, no-cache")
        return response

    return handle


class SignInRequired(LoginRequiredMiddleware):
    def process_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        # The API checks its own tokens.
        if request.path.startswith("/api/"):
            return None
        redirect = super().process_view(request, *args, **kwargs)
        # A script must not follow the redirect and put the sign-in page where a draft was.
        return HttpResponse("Sign in again.", status=401) if redirect and is_htmx(request) else redirect
