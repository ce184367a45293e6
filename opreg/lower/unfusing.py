"""Keep a product that has several readers out of fused multiply-adds, so that all read the same value.

Fused, `x * scale - amax(x * scale)` is the product's rounding error at the peak, and not zero. A quotient
counts as a product, since a GPU multiplies by the reciprocal.
"""

import math
from collections import defaultdict
from collections.abc import Hashable

from opreg.functions import FUNCTIONS, Function
from opreg.ir import Graph, Node

# A target whose compiler fuses lists these as native.
UNFUSED = {
    "mul": Function("unfused_mul(a, b)", floats="return a * b"),
    "div": Function("unfused_div(a, b)", floats="return a / b"),
}

_ADDITIONS = {"add", "sub", "sum", "cumsum", "scatter_add"}
# Their definitions read an argument several times, and subtract nearly all of it.
_PERIODIC = {name for name, function in FUNCTIONS.items() if function.piece}
_PASS_THROUGH = ("neg", "abs", "where", "maximum", "minimum")  # a compiler may fuse across these


def shared_products(graph: Graph) -> set[Node]:
    """The inexact products and quotients that an addition reads, and something else as well."""
    readers: dict[Node, set[Node | None]] = defaultdict(set)  # None is a store
    for node in graph.roots:
        readers[node].add(None)
    for node in reversed(graph.nodes):
        for arg in node.args:
            readers[arg] |= readers[node] if node.op in _PASS_THROUGH else {node}
    magnitudes = _magnitudes(graph)
    all_readers: dict[int, set[Node | None]] = defaultdict(set)
    for node in graph.nodes:
        all_readers[magnitudes[node]] |= readers[node]
    return {node for node in graph.nodes if _rounds(node) and _could_disagree(all_readers[magnitudes[node]])}


def _magnitudes(graph: Graph) -> dict[Node, int]:
    """Number the nodes so that `x * a`, `a * x` and `-x * a`, which round alike, get the same number."""
    numbers: dict[Hashable, int] = {}
    magnitudes: dict[Node, int] = {}
    for node in graph.nodes:
        args = [magnitudes[arg] for arg in node.args]
        if node.op == "neg":
            magnitudes[node] = args[0]
            continue
        key: Hashable = node
        if node.op == "const":
            key = abs(node.value)
        elif node.op == "mul":
            key = ("mul", *sorted(args))
        elif node.op == "div":
            key = ("div", *args)
        magnitudes[node] = numbers.setdefault(key, len(numbers))
    return magnitudes


def _could_disagree(readers: set[Node | None]) -> bool:
    functions = {reader.op for reader in readers if reader}
    return bool(functions & _PERIODIC or (functions & _ADDITIONS and len(readers) > 1))


def _rounds(node: Node) -> bool:
    if node.op not in UNFUSED or node.dtype != "float32":
        return False
    factors = node.args if node.op == "mul" else node.args[1:]
    return not any(map(is_power_of_two, factors))


def is_power_of_two(node: Node) -> bool:
    if node.op == "where":
        return all(map(is_power_of_two, node.args[1:]))
    return node.op == "const" and abs(math.frexp(node.value)[0]) == 0.5
