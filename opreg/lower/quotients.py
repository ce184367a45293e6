"""Find the divisions whose own error shows in an output, for a target whose `/` may just pass its bound.

CUDA counts its 2 ULP from the rounded quotient, so its 491.03687 / 1.9316406 is 2.02 from the true one.
"""

from opreg.functions import FUNCTIONS, Function
from opreg.ir import Graph, Node
from opreg.lower.unfusing import is_power_of_two

# Such a target lists this as native.
DIVIDE = Function("divide(a, b)", floats="return a / b")

_SUMS = ("sum", "cumsum", "scatter_add", "dot")
_SCALING = ("mul", "div", "neg", "abs", "cast", "where")


def exposed_quotients(graph: Graph) -> set[Node]:
    """Those of operands without error, which are at most scaled on their way to an output.

    Any other may meet its own value from another kernel, as in `x / s == peak`, so it must stay `/`.
    """
    inexact: set[Node] = set()
    for node in graph.nodes:
        if _has_own_error(node) or inexact.intersection(node.args):
            inexact.add(node)
    exposed = set(graph.nodes)
    for node in reversed(graph.nodes):
        # Another function's bound has room to spare. Another quotient's has none, and may err the same way.
        errors = inexact.intersection(node.args)
        has_no_room = node.op == "where" or len(errors) <= 1 or all(map(_may_pass_its_bound, errors))
        if not (node in exposed and node.op in _SCALING and has_no_room):
            exposed.difference_update(node.args)
    return {node for node in exposed if _may_pass_its_bound(node) and inexact.isdisjoint(node.args)}


def _has_own_error(node: Node) -> bool:
    is_approximate = node.op in FUNCTIONS and FUNCTIONS[node.op].ulps > 0.5
    return node.dtype == "float32" and (is_approximate or node.op in _SUMS)


def _may_pass_its_bound(node: Node) -> bool:
    """It multiplies by a reciprocal. That of a constant is rounded correctly."""
    return node.op == "div" and node.args[1].op != "const" and not is_power_of_two(node.args[0])
