"""The checks a plan may ask for. Listing a class here puts it in the API and on the plan page."""

from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

from planner.selection.checks.base import Check
from planner.selection.checks.citations import Citations
from planner.selection.checks.structure import JsonSchema, ToolCalls, ValidJson
from planner.selection.checks.text import Avoids, Contains, Equals, Length, Regex

CHECKS: dict[str, type[Check]] = {
    check.model_fields["type"].default: check
    for check in (ValidJson, JsonSchema, Contains, Avoids, Regex, Length, Citations, ToolCalls, Equals)
}

if TYPE_CHECKING:
    AnyCheck = Check
else:
    AnyCheck = Annotated[Union[*CHECKS.values()], Field(discriminator="type")]
