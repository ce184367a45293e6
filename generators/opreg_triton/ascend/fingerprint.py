"""What a tuning entry was measured on: an op's formula, and the definitions of the functions in it."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

from opreg.cache import digest
from opreg.dtypes import DTYPES, DType, kind_of
from opreg.functions import FUNCTIONS, primitives
from opreg.ir import Graph
from opreg.lower import Target, lower_definition
from opreg.lower.centring import correct_means
from opreg.op import Variant

# Entries of version 1 do not say which definitions they were measured on. They were these.
_VERSION_1 = Path(__file__).with_name("definitions-version-1.json")
_PRIMITIVES = Target("triton", {function.name: DTYPES for function in primitives.FUNCTIONS})
_DEFINED = FUNCTIONS.keys() - _PRIMITIVES.native.keys()


@lru_cache(maxsize=256)
def of_formula(variant: Variant) -> str:
    """Corrected means take more room, so they count as part of the formula."""
    return digest(_stable_text(correct_means(variant.graph)), *variant.tensors.values())[:8]


def of_definitions(variant: Variant) -> str:
    return digest(*(_of_definition(name, dtype) for name, dtype in _defined_calls(variant.graph)))[:8]


def has_definitions_of_version_1(variant: Variant) -> bool:
    return all(
        _of_definition(name, dtype) == _version_1().get(name, {}).get(dtype)
        for name, dtype in _defined_calls(variant.graph)
    )


def _stable_text(graph: Graph) -> str:
    """Part of the tuning file's format: any change to it drops every user's entries.

    For example:
        %0: float32 = load(x)
        %1: float32 = mul(%0, %0)
        store y = %1
    """
    label = {node: f"%{position}" for position, node in enumerate(graph.nodes)}
    lines = []
    for node in graph.nodes:
        operands = ", ".join(label[arg] for arg in node.args) if node.args else node.value
        lines.append(f"{label[node]}: {node.dtype} = {node.op}({operands})")
    lines += [f"store {port} = {label[node]}" for port, node in graph.stores.items()]
    return "\n".join(lines)


def _defined_calls(graph: Graph) -> list[tuple[str, DType]]:
    """The calls that lowering expands. Functions that have only a definition are in the graph already."""
    calls = {(node.op, node.operand_dtype) for node in graph.nodes if node.op in _DEFINED}
    return sorted((name, dtype) for name, dtype in calls if FUNCTIONS[name].definition(kind_of(dtype)))


@cache
def _of_definition(name: str, dtype: DType) -> str:
    """Taken down to primitives, so that the functions which it calls count, and its layout does not."""
    return digest(_stable_text(lower_definition(name, dtype, _PRIMITIVES)))[:8]


@cache
def _version_1() -> Mapping[str, Mapping[str, str]]:
    table: dict[str, dict[str, str]] = json.loads(_VERSION_1.read_text(encoding="utf-8"))
    return table
