"""Find the sums that need no mask, because loads that give 0 past the row's end make their terms 0 there.

`sum(x * x)` is one. A mask would cost Ascend a comparison, a selection and two more tiles in its buffer.
"""

from collections.abc import Callable

from opreg.ir import Graph, Node

_KEEP_ZERO = ("add", "sub", "mul", "unfused_mul", "abs", "cast")  # if all their operands are 0


def unmasked_sums(graph: Graph, is_zero_padded: Callable[[Node, Node], bool]) -> dict[Node, set[Node]]:
    """For each such sum, the loads that must give 0."""
    found = {}
    for total in graph.nodes:
        if total.op != "sum":
            continue
        behind = graph.needed_for(total.args)
        loads = {node for node in behind if node.op == "load" and is_zero_padded(node, total)}
        if all(node in loads or node.op in _KEEP_ZERO for node in behind):
            found[total] = loads
    return found
