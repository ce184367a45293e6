"""Correct a mean that is subtracted from its own row, where its rounding error would be all that is left."""

from opreg.functions.moments import CORRECTED_MEAN, LONE_SQUARED_DEVIATIONS, REFINED_MEAN, SQUARED_DEVIATIONS
from opreg.ir import Graph, Node
from opreg.ir.builder import Builder
from opreg.runtime.dispatch import axes_name


def subtracted_means(graph: Graph) -> dict[Node, Node]:
    """The mean of each `x - mean(x)` or `mean(x) - x`, with its `x`."""
    return {mean: mean.args[0].args[0] for mean in map(_mean_within, graph.nodes) if mean}


def squared_deviations(graph: Graph) -> dict[Node, Node]:
    """Each `sum(square(x - mean(x)))`, with its mean."""
    return {node: mean for node in graph.nodes if (mean := _mean_within_squares(node))}


def is_lone(graph: Graph, deviations: Node, mean: Node) -> bool:
    """Whether nothing but this sum of squared deviations needs the mean."""
    (squares,) = deviations.args
    return [graph.uses[each] for each in (mean, squares.args[0], squares)] == [1, 2, 1]


def correct_means(graph: Graph, short: bool = False) -> Graph:
    """Replace each subtracted mean, and the sum of the squares of the differences, as in a variance."""
    rows = subtracted_means(graph)
    if not rows:
        return graph
    builder = Builder(graph.space)
    copies: dict[Node, Node] = {}

    def copy(node: Node, args: list[Node]) -> Node:
        if node in rows:
            builder.over = node.args[0].over
            new = builder.apply(REFINED_MEAN if short else CORRECTED_MEAN, [copies[rows[node]]])
        elif not short and (mean := _mean_within_squares(node)):
            function = LONE_SQUARED_DEVIATIONS if is_lone(graph, node, mean) else SQUARED_DEVIATIONS
            new = builder.apply(function, [copies[rows[mean]]])
        else:
            new = builder.copy(node, args)
        copies[node] = new
        return new

    return builder.rebuild(graph, copy)


def _mean_within(difference: Node) -> Node | None:
    if difference.op != "sub":
        return None
    left, right = difference.args
    if _is_mean_of(left, right):
        return right
    return left if _is_mean_of(right, left) else None


def _is_mean_of(x: Node, node: Node) -> bool:
    match node:
        case Node("div", _, (Node("sum", _, (terms,)) as total, Node("scalar") as count)):
            return terms is x and count.value == f"count_{axes_name(sorted(total.over))}"
    return False


def _mean_within_squares(total: Node) -> Node | None:
    match total:
        case Node("sum", _, (Node("mul", _, (left, right)),)) if left is right:
            mean = _mean_within(left)
            if mean and mean.args[0].over == total.over:
                return mean
    return None
