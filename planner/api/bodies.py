"""Bodies that reach the guard as raw JSON. A typed parameter would turn "4" and true into integers first."""

from typing import Any

from django.http import HttpRequest
from pydantic import BaseModel

from planner.problems import refuse
from planner.values import Json, loads

# Every model described below, for the OpenAPI description's components.
SCHEMAS: Json = {}


def raw_body(request: HttpRequest) -> Any:
    try:
        return loads(request.body)
    except ValueError as fault:
        raise refuse("body-invalid", f"The body is not JSON: {fault}.") from None


def described_as(model: type[BaseModel]) -> Json:
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    SCHEMAS.update(schema.pop("$defs", {}), **{model.__name__: schema})
    reference = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": reference}}}}
