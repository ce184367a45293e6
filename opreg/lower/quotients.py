"""Find the divisions whose own error shows in an output, for a target whose `/` may just pass its bound.

CUDA counts its 2 ULP from the rounded quotient, so its 491.03687 / 1.9316406 is 2.02 from the true one.
"""

from opreg.functions import FUNCTIONS, Function
from opreg.ir import Graph, Node
from opreg.lower.unfusing import is_power_of_two

# Such a target lists this as native. It fuses with nothing.
DIVIDE = Function("divide(a, b)", floats="return a / b")

_SUMS = ("sum", "cumsum", "scatter_add", "dot")


def exposed_quotients(graph: Graph) -> set[Node]:
    """Those that may be an output's only error. Any other error has a bound that leaves room to spare."""
    exposed: dict[Node, set[Node]] = {}  # by each node that has an error
    for node in graph.nodes:
        inexact = [exposed[arg] for arg in node.args if arg in exposed]
        if _has_own_error(node):
            exposed[node] = {node} if _may_pass_its_bound(node) and not inexact else set()
        elif inexact:
            has_one_at_a_time = len(inexact) == 1 or node.op == "where"
            exposed[node] = set().union(*inexact) if has_one_at_a_time else set()
    return set().union(*(exposed.get(node, ()) for node in graph.roots))


def _has_own_error(node: Node) -> bool:
    is_approximate = node.op in FUNCTIONS and FUNCTIONS[node.op].ulps > 0.5
    return node.dtype == "float32" and (is_approximate or node.op in _SUMS)


def _may_pass_its_bound(node: Node) -> bool:
    """It multiplies by a reciprocal. That of a constant is rounded correctly."""
    return node.op == "div" and node.args[1].op != "const" and not is_power_of_two(node.args[0])
