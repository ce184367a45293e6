"""Casts of tiles, which need less than the general helpers have.

One kernel serves `cast(x, T)` to any float.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from opreg.dtypes import HALVES
from opreg.emit.families import Family
from opreg.emit.forms import Form
from opreg.ir import Graph, Node
from opreg.schedule import Store
from opreg_triton.export.helpers import Helpers
from opreg_triton.target import CARRIERS
from opreg_triton.vector_walker import VectorWalker


class CastWalker(VectorWalker):
    helpers: Helpers

    def helper(self, name: str, arity: int) -> Form:
        if name == "rounded" and _takes_float32(self.family):
            name = "rounded_tile"
        return self.helpers.inlined(name) or super().helper(name, arity)

    def saturated(self, store: Store) -> str:
        """A tile of floats as the narrow integers that it is stored as. It is empty for any other value."""
        targets = self.dtypes_of(store.port)
        if len(targets) != 1 or not targets <= CARRIERS.keys() or self.helpers.for_cuda:
            return ""
        if store.node.dtype != "float32" or not self.is_tile(store.node):
            return ""
        return f"_saturated({self.typed(store.node).code}, tl.{targets.pop()})"


def with_float32_joined(
    families: Mapping[str, Family], stem: str, is_tile: Callable[[Family, Node], bool]
) -> dict[str, Family]:
    """A family that rounds tiles to a half type takes in one that differs only in not rounding.

    They are by the name that their kernels start with, which is `stem` for an only one.
    """
    found = dict(families)
    for name, family in families.items():
        roundings = _roundings(family.graph)
        if not roundings or not all(each.variable and is_tile(family, each) for each in roundings):
            continue
        for other_name, other in families.items():
            if other_name in found and other_name != name and _is_unrounded(other, family):
                found[name] = replace(family, variants=found[name].variants + found.pop(other_name).variants)
    return {stem: next(iter(found.values()))} if len(found) == 1 else found


def _roundings(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "cast" and node.dtype in HALVES]


def _takes_float32(family: Family) -> bool:
    variables = {node.variable for node in _roundings(family.graph) if node.variable}
    return any(variant.dtypes[each] == "float32" for variant in family.variants for each in variables)


def _is_unrounded(other: Family, family: Family) -> bool:
    graph = family.graph
    if _roundings(other.graph) or other.graph.space != graph.space:
        return False
    if {tuple(v.words.items()) for v in other.variants} != {tuple(v.words.items()) for v in family.variants}:
        return False
    for node in _roundings(graph):
        is_widened = node not in graph.roots and all(each.op == "cast" for each in graph.readers(node))
        if not is_widened or node.operand_dtype != "float32":
            return False
        if any(variant.dtypes[str(node.variable)] != "float32" for variant in other.variants):
            return False
    numbers: dict[Hashable, int] = {}
    return _results(other.graph, numbers) == _results(graph, numbers)


def _results(graph: Graph, numbers: dict[Hashable, int]) -> dict[str, int]:
    """A number for each stored value. Values have the same if they are equal but for roundings."""
    number: dict[Node, int] = {}
    for node in graph.nodes:
        if node.op == "cast" and {node.dtype, node.operand_dtype} <= {*HALVES, "float32"}:
            number[node] = number[node.args[0]]
            continue
        what = node.op, node.dtype, node.variable, repr(node.value), node.along, node.over, node.at
        number[node] = numbers.setdefault((*what, *map(number.get, node.args)), len(numbers))
    return {name: number[node] for name, node in (*graph.stores.items(), *graph.carried.items())}
