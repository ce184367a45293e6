"""Find loads that a formula needs only in a region that is known before anything is read."""

from typing import NamedTuple

from opreg.ir import Graph, Node


class Gate(NamedTuple):
    """A load's value reaches an output only where `condition` equals `when`."""

    condition: Node
    when: bool


def gates(graph: Graph) -> dict[Node, Gate]:
    """By load. A tile that lies wholly outside the region, as above a diagonal, need not read it."""
    found: dict[Node, Gate] = {}
    for choice in (node for node in graph.nodes if node.op == "where"):
        condition, if_true, if_false = choice.args
        sources = {node.op for node in graph.needed_for([condition])}
        if "index" not in sources or "load" in sources:
            continue
        for when, other in ((True, if_false), (False, if_true)):
            needed_anyway = graph.needed_for([*graph.stores.values(), other], known=[choice])
            found |= {n: Gate(condition, when) for n in graph.leaves("load") if n not in needed_anyway}
    return found
