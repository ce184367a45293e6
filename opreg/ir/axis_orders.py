"""The order in which a value has its axes, as PyTorch would lay them out."""

from opreg.ir.graph import SCATTERS, TOPK, Graph, Node
from opreg.runtime.dispatch import Signature


def axis_orders(graph: Graph, signature: Signature) -> dict[Node, list[str]]:
    """Each node's axes, as its widest operand has them. What an index or a top-k brings replaces its axis."""
    declared = {window.port: window.axes for operand in signature.inputs for window in operand.windows}
    orders: dict[Node, list[str]] = {}
    for node in graph.nodes:
        operands = [orders[arg] for arg in node.args]
        if node.op == "load":
            axes = list(declared[node.value])
        elif node.op == "gather":
            brought = [
                axis for axis in (*operands[1], *operands[2]) if axis in node.at or axis not in operands[0]
            ]
            axes = [new for old in operands[0] for new in (brought if old in node.at else [old])]
        elif node.op in TOPK:
            axes = [node.at[0] if axis in node.over else axis for axis in operands[0]]
        elif node.op in SCATTERS:
            written = [node.at[0] if axis in operands[1] else axis for axis in operands[-1]]
            axes = [*operands[0], *([] if node.at[0] in written else node.at), *written]
        else:
            axes = [axis for order in sorted(operands, key=len, reverse=True) for axis in order]
        orders[node] = [axis for axis in dict.fromkeys([*axes, *sorted(node.along)]) if axis in node.along]
    return orders
