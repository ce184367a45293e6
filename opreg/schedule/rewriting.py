"""Build nodes for a graph that is already lowered, and put them in the place of others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opreg.ir import Graph, Node, axes_along
from opreg.ir.traversal import in_order


def substituted(graph: Graph, results: Mapping[Node, Node]) -> Graph:
    """The new nodes may read old ones, which are replaced in them too."""

    def follow(node: Node) -> Sequence[Node]:
        return [results[node]] if node in results else node.args

    copies: dict[Node, Node] = {}
    for node in in_order([*graph.nodes], follow):
        if node in results:
            copies[node] = copies[results[node]]
        else:
            copies[node] = replace(node, args=tuple(copies[arg] for arg in node.args))
    stores = {port: copies[node] for port, node in graph.stores.items()}
    return Graph(tuple(dict.fromkeys(copies.values())), stores, graph.space).pruned()


def reduced(op: str, operand: Node, over: frozenset[str]) -> Node:
    return Node(op, operand.dtype, (operand,), None, operand.along - over, over, variable=operand.variable)


def call(op: str, *args: Node, name: str | None = None, line: str = "") -> Node:
    dtype, variable = ("bool", None) if op in ("eq", "lt") else (args[-1].dtype, args[-1].variable)
    return Node(op, dtype, args, None, axes_along(args), name=name, line=line, variable=variable)


def with_args(node: Node, args: Sequence[Node]) -> Node:
    return replace(node, args=tuple(args), along=axes_along(args))


def const(value: float, like: Node) -> Node:
    return Node("const", like.dtype, value=value)
