"""Find where a product must first be fetched from the cube, or Ascend's compilers would go wrong."""

from functools import cache

from opreg.ir import Graph, Node
from opreg.lower import lower_definition
from opreg_triton.target import HELPERS, TRITON


def needs_fetching(graph: Graph, reader: Node, operand: Node) -> bool:
    """The compiler may leave an addition or a cast to the cube too, but never a multiplication."""
    if operand.op == "mul" or operand.dtype != "float32" or not _reads_bits(reader.op):
        return False
    return graph.derives_from(operand, "dot")


def is_scaled_into_store(graph: Graph, reader: Node, operand: Node) -> bool:
    """For the 950, 1.1.0 would leave that multiplication to the cube, which cuts its factor to tf32."""
    return reader.op in ("mul", "neg") and _may_stay_in_cube(operand) and _is_stored(graph, reader)


def _may_stay_in_cube(node: Node) -> bool:
    """The cube can add a bias and take a relu."""
    if node.op in ("add", "maximum") or _may_fold_away(node):
        return any(map(_may_stay_in_cube, node.args))
    return node.op == "dot"


def _is_stored(graph: Graph, node: Node) -> bool:
    folding = filter(_may_fold_away, graph.readers(node))
    return node in graph.stores.values() or any(_is_stored(graph, reader) for reader in folding)


def _may_fold_away(node: Node) -> bool:
    """As a cast to float32 does, or `x * 1`."""
    has_identity = any(arg.op == "const" and arg.value in (0, 1) for arg in node.args)
    return node.op == "cast" or (node.op in ("add", "sub", "mul", "div") and has_identity)


@cache
def _reads_bits(function: str) -> bool:
    if (function, "float32") not in HELPERS:
        return function == "copysign"
    return any(_reads_bits(node.op) for node in lower_definition(function, "float32", TRITON).nodes)
