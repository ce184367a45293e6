"""Split a graph into the passes that it makes over a row that is too long to hold on chip."""

import math
from dataclasses import dataclass

from opreg.dtypes import INTEGER_RANGES
from opreg.ir import Graph, Node


@dataclass(frozen=True)
class Pass:
    """Work out `before` once for each row, then `body` for each stretch of the row."""

    before: tuple[Node, ...]
    body: tuple[Node, ...]  # reloads and recomputes all that varies along the row
    reductions: tuple[Node, ...]  # each accumulates its argument, and is known after the pass


@dataclass(frozen=True)
class Schedule:
    """Only the last pass stores, and after its loads, so an output may be an input too.

    A kernel that holds a whole row, or reduces nothing, can simply follow the graph's own order.
    """

    reducing: tuple[Pass, ...]
    storing: Pass  # its body is empty if every output has one value for each row


def schedule(graph: Graph) -> Schedule:
    depth: dict[Node, int] = {}
    for node in graph.nodes:
        depth[node] = max((depth[arg] for arg in node.args), default=0) + node.reduces
    known: set[Node] = set()

    def plan(roots: list[Node], reductions: tuple[Node, ...]) -> Pass:
        needed = graph.needed_for(roots, known)
        body = tuple(node for node in needed if graph.reduced is None or graph.per_element(node))
        before = tuple(node for node in needed if node not in body)
        known.update(before, reductions)
        return Pass(before, body, reductions)

    levels = range(1, max(depth.values()) + 1)
    groups = [
        tuple(node for node in graph.nodes if node.reduces and depth[node] == level) for level in levels
    ]
    reducing = tuple(plan([node.args[0] for node in group], group) for group in groups)
    return Schedule(reducing, plan(list(graph.stores.values()), ()))


def identity(reduction: Node) -> float:
    """The value that padding must take, and an accumulator start from."""
    lowest, highest = INTEGER_RANGES.get(reduction.dtype, (-math.inf, math.inf))
    return {"sum": 0, "amax": lowest, "amin": highest}[reduction.op]
