"""The chain rule, from a trace's outputs back to its loads."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from opreg.backward.algebra import Algebra
from opreg.backward.peaks import idle_peaks
from opreg.backward.terms import Mask
from opreg.backward.transposes import TRANSPOSES
from opreg.functions import FUNCTIONS
from opreg.ir import Graph, Node
from opreg.ir.values import Element


def adjoints_of(
    algebra: Algebra, graph: Graph, incoming: Mapping[str, Node], ports: Collection[str]
) -> dict[Node, Node]:
    """The gradient of each node between these input ports and the outputs, unless it is zero.

    `incoming` is by output port. A gradient stands for all of its node's axes, but need not vary along them.
    """
    algebra.forward_nodes = graph.nodes
    algebra.adjoints.update(incoming.values())
    active = _active(graph, ports)
    terms: dict[Node, list[Node]] = defaultdict(list)
    for port, grad in incoming.items():
        value = graph.stores[port]
        if value in active and (term := algebra.summed(grad, grad.along - value.along)):
            terms[value].append(term)
    adjoints = {}
    for node in reversed(graph.nodes):
        if not (adjoint := algebra.total(terms[node])):
            continue
        adjoints[node] = adjoint
        call = _as_one_call(node) or node
        for position, arg in enumerate(call.args):
            if arg in active and (term := _pulled_back(algebra, call, node, adjoint, position)):
                terms[arg].append(term)
    return adjoints


def _active(graph: Graph, ports: Collection[str]) -> set[Node]:
    """The floats through which these input ports may reach an output."""
    active: set[Node] = set()
    idle = idle_peaks(graph)
    for node in graph.nodes:
        is_reached = node.value in ports if node.op == "load" else not active.isdisjoint(node.args)
        if is_reached and node.dtype == "float32" and node not in idle:
            active.add(node)
    return active


def _pulled_back(algebra: Algebra, call: Node, result: Node, grad: Node, position: int) -> Node | None:
    if call.op in TRANSPOSES:
        factor, rest = algebra.term(grad)
        moved = TRANSPOSES[call.op](algebra, call, rest, position)
        return algebra.times(factor, moved) if moved and moved in algebra.adjoints else None
    if call.op == "convert":
        return grad
    if call.op == "div" and call.args[0].op == "dot":  # as attention's output, which is at hand anyway
        result = algebra.outputs.get(result, result)
    # A branch that was not taken has no gradient, even where its slope is infinite. So masks stay outside.
    within, masks = algebra.unmasked(grad)
    grad = algebra.masked(within, [mask for mask in masks if mask.condition.along & call.over])
    masks = [mask for mask in masks if not mask.condition.along & call.over]
    if _is_length(call):  # PyTorch's `norm` and `std` have the gradient 0 there, and not 0 / 0
        masks.append(Mask(algebra.of("eq", result, 0), keeps=False))
    function = FUNCTIONS[call.op]
    text = function.derivatives[position]
    scope: dict[str, Element] = dict(zip(function.parameters, map(algebra.element, call.args), strict=True))
    algebra.reduce_along(sorted(call.over))
    definition = text if "return " in text else f"return {text}"
    term = algebra.run(definition, "float32", scope | {"grad": grad, "result": result})
    if not (isinstance(term, Node) and term in algebra.adjoints):
        return None
    return algebra.summed(algebra.masked(term, masks), result.along - call.args[position].along)


def _is_length(node: Node) -> bool:
    """Whether it is the root of a variance or of summed squares."""
    match node:
        case Node("sqrt", _, (Node("var"),)) | Node("sqrt", _, (Node("sum" | "mean", _, (Node("square"),)),)):
            return True
        case Node("sqrt", _, (Node("sum" | "mean", _, (Node("mul", _, (a, b)),)),)):
            return a is b
    return False


def _as_one_call(node: Node) -> Node | None:
    """A softmax or its kin, spelt out. Its own derivative is shorter than that of its steps."""
    match node:
        case Node("div", _, (e, Node("sum", _, (terms,)) as total)) if e is terms:
            name, shifted = "softmax", _shifted_within(total)
        case Node("sub", _, (first, Node("log", _, (total,)))) if first is _shifted_within(total):
            name, shifted = "log_softmax", first
        case Node("add", _, (Node("log", _, (total,)), peak) | (peak, Node("log", _, (total,)))):
            name, shifted = "logsumexp", _shifted_within(total)
            if shifted and shifted.args[1] is not peak:
                return None
        case _:
            return None
    return shifted and Node(name, "float32", shifted.args[:1], over=total.over)


def _shifted_within(total: Node) -> Node | None:
    """The `x - amax(x)` of `sum(exp(x - amax(x)))`."""
    match total:
        case Node("sum", _, (Node("exp", _, (Node("sub", _, (x, Node("amax") as peak)) as shifted,)),)):
            if peak.args == (x,) and peak.over == total.over:
                return shifted
    return None
