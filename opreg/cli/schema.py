import json

from opreg.spec.model import Spec


def schema() -> None:
    """Print the JSON Schema with which editors complete and check specs."""
    print(schema_text(), end="")


def schema_text() -> str:
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Spec.model_json_schema()}
    return json.dumps(document, indent=2) + "\n"
