"""The configuration of every model, and the descriptions of its fields in a JSON Schema."""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, ConfigDict


def _describe(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Give each field its docstring. pydantic's own way reads every model's source on import."""
    for owner in model.__mro__[: model.__mro__.index(BaseModel)]:
        definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    field = schema.get("properties", {}).get(name, {})
                    field.setdefault("description", inspect.cleandoc(text))


EXACT = ConfigDict(
    extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, json_schema_extra=_describe
)
