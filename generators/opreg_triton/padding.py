"""Find the sums that need no mask, because loads that give 0 past the row's end make their terms 0 there.

`sum(x * x)` is one. A mask would cost Ascend a comparison, a selection and two more tiles in its buffer.
"""

from opreg.ir import Graph, Node
from opreg.op import Op
from opreg_triton.support._axes import Axes

_KEEP_ZERO = ("add", "sub", "mul", "unfused_mul", "abs", "cast")  # if all their operands are 0


def unmasked_sums(op: Op, graph: Graph) -> dict[Node, set[Node]]:
    """For each such sum, the loads that must give 0."""
    axes = Axes(op.signature)
    loads_behind: dict[Node, set[Node]] = {}  # by each value that is 0 past the row's end
    for node in graph.nodes:
        if node.op == "load" and node.value in op.port_tensors:
            tensor = op.port_tensors[node.value]
            is_masked = tensor not in axes.broadcasting and tensor not in axes.optional
            if is_masked and op.signature.reduced in node.along:
                loads_behind[node] = {node}
        elif node.op in _KEEP_ZERO and all(arg in loads_behind for arg in node.args):
            loads_behind[node] = {load for arg in node.args for load in loads_behind[arg]}
    sums = (node for node in graph.nodes if node.op == "sum")
    return {node: loads_behind[node.args[0]] for node in sums if node.args[0] in loads_behind}
