"""The mean and the variance of a split row, from one read of it.

A share is one view, so it finds its own mean and its squared deviations from that, as a held row does.
The row's squared deviations are those of its shares, and those of the shares' means.

`by_share` leaves nodes that stand for both levels, and that Split takes for reductions and arithmetic.
`written_out` replaces them in each stage.
"""

from dataclasses import replace
from typing import Any

from opreg.dtypes import DType
from opreg.functions.moments import of_a_share
from opreg.ir import Graph, Node
from opreg.ir.builder import Builder
from opreg.lower.centring import is_lone, squared_deviations, subtracted_means
from opreg.schedule.rewriting import substituted

_OF_SHARE, _OF_ROW = "moments", "merged_moments"
_MOMENTS = ("count", "centre", "rest", "squares")

_MEAN = """
    weight = count / sum(count)
    # A first mean of the shares' means. They are halved, so that their sum cannot overflow.
    halved = sum(weight * 0.5 * centre)
    first_mean = where(abs(halved) < inf, clamp(halved * 2, -3.4028233e38, 3.4028233e38), halved)
    error = sum(weight * (centre - first_mean + rest))
    row_mean = where(abs(error) < inf, first_mean + error, first_mean)"""

_SQUARES = """
    gap = centre - row_mean + rest
    # What rounding has left of the row's mean. If a gap overflows, so do the squares.
    mean_gap = sum(weight * gap)
    between = count * square(gap - where(abs(mean_gap) < inf, mean_gap, 0))
    # An empty row's one share has no mean, and neither has one whose sum overflowed.
    has_mean = (count > 0) & (squares < inf)
    row_squares = sum(squares + where(has_mean, between, 0))
    return row_squares
"""
_MERGES = {"mean": _MEAN + "\n    return row_mean", "squares": _MEAN + _SQUARES}


def by_share(graph: Graph) -> Graph:
    """In place of each subtracted mean, and of the sum of the squares of the differences."""
    deviations, results = squared_deviations(graph), {}
    for mean, x in subtracted_means(graph).items():
        own = [node for node in deviations if deviations[node] is mean]
        lone = any(is_lone(graph, node, mean) for node in own)
        shares = tuple(
            replace(mean.args[0], op=_OF_SHARE, args=(x,), value=(moment, lone), name=moment)
            for moment in _MOMENTS
        )
        results[mean] = replace(mean, op=_OF_ROW, args=shares[:-1], value="mean")
        for node in own:
            results[node] = replace(node, op=_OF_ROW, args=shares, value="squares", over=frozenset())
    return substituted(graph, results) if results else graph


def written_out(graph: Graph, row: frozenset[str]) -> Graph:
    """`graph` is a stage's. There a moment is of a share of the `row`, or else of the shares' results."""
    builder = _ShareBuilder(graph.space)

    def copy(node: Node, args: list[Node]) -> Node:
        if node.op == _OF_SHARE:
            return builder.of_share(args[0], *node.value) if node.over == row else args[0]
        if node.op == _OF_ROW:
            builder.over = node.args[0].over
            moments = dict(zip(_MOMENTS, args, strict=False))
            return builder.coerce(builder.run(_MERGES[node.value], "float32", moments), "float32")
        return builder.copy(node, args)

    return builder.rebuild(graph, copy)


class _ShareBuilder(Builder):
    """In a share's definitions, `size()` is the number of its own elements."""

    _count: Node | None = None

    def of_share(self, x: Node, moment: str, lone: bool) -> Node:
        self._count = result = self.node("sum", "float32", [self.const(1, "float32")], self.over)
        if moment != "count":
            result = self.coerce(self.run(of_a_share(moment, lone), "float32", {"x": x}), "float32")
        self._count = None
        return result

    def leaf(self, op: str, dtype: DType, value: Any, along: frozenset[str] = frozenset()) -> Node:
        if self._count and (op, dtype) == ("scalar", "float32"):
            return self._count
        return super().leaf(op, dtype, value, along)
