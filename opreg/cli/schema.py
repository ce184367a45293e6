import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise

from opreg.spec import model


def schema() -> None:
    """Print the JSON Schema with which editors complete and check specs."""
    print(schema_text(), end="")


def schema_text() -> str:
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.Spec.model_json_schema()}
    classes = {"Spec": document, **document["$defs"]}
    for owner, field, docstring in _field_docstrings():
        properties = classes[owner]["properties"]
        properties[field] = dict(sorted({**properties[field], "description": docstring}.items()))
    return json.dumps(document, indent=2) + "\n"


def _field_docstrings() -> Iterator[tuple[str, str, str]]:
    """pydantic's `use_attribute_docstrings` would read them at the start of every command."""
    for owner in ast.parse(inspect.getsource(model)).body:
        if isinstance(owner, ast.ClassDef):
            for statements in pairwise(owner.body):
                match statements:
                    case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(docstring))):
                        yield owner.name, field, inspect.cleandoc(docstring)
