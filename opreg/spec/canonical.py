"""Write a spec back as YAML, the same way however it was typed."""

import io
import pickle
from functools import lru_cache
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from opreg.spec.model import Spec
from opreg.spec.tensor_type import parse_type


def canonical_yaml(spec: Spec) -> str:
    data: dict[str, Any] = spec.model_dump(exclude_unset=True)
    for section in ("inputs", "outputs"):
        for name, tensor in data[section].items():
            if tensor.get("type"):
                tensor["type"] = str(parse_type(tensor["type"]))
                data[section][name] = tensor if len(tensor) > 1 else tensor["type"]
    for key in ("semantics", "oracle"):
        if data.get(key):
            code = data[key].rstrip()
            is_plain = all(line.isprintable() for line in code.split("\n"))
            data[key] = LiteralScalarString(code + "\n") if "\n" in code and is_plain else code
    return _as_yaml(pickle.dumps(data))


@lru_cache(maxsize=64)
def _as_yaml(pickled: bytes) -> str:
    """Each backend asks for the same text, and the writer is slow. Pickling makes the data a key."""
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 4096
    yaml.dump(pickle.loads(pickled), text)
    return text.getvalue()
