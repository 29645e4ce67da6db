"""Pages that go on from their last item, so that a far page costs no more than the first."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from django.db.models import QuerySet

Item = TypeVar("Item")
NEWEST = 2**62


def paged(
    items: QuerySet[Any, Item] | Sequence[Item], size: int, cursor: Callable[[Item], int] = attrgetter("pk")
) -> tuple[list[Item], int | None]:
    """The first items, and the cursor of the last of them if more follow."""
    found = list(items[: size + 1])
    return found[:size], cursor(found[size - 1]) if found[size:] else None
