"""The Online rule for a variance: most rows need no second loop.

The loop that sums a row also sums its squares. Where the mean is small beside the spread,

    sum((x - mean) ** 2) = sum(x * x) - sum(x) * mean

loses less than a bit. The sums around the mean are masked in those rows, so Skip leaves out their loop.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from opreg.ir import Graph, Node
from opreg.ir.match import match
from opreg.schedule.gates import Gate, needed_outside
from opreg.schedule.rewriting import call, const, reduced, substituted

# As `opreg.functions.moments` has it. A narrow row is always off centre.
_IS_NARROW = "(squares <= mean * mean * (count * 0.0625)) & (abs(mean) < inf)"
_LEAST_SQUARES = 2.0**-80  # below this, squares that underflowed may matter
_WHY_CENTRED = """\
Where the squared mean is under a third of the mean square, sum(x * x) - sum(x) * mean loses less
than a bit, and needs no second loop. Below 2**-80, squares that underflowed might matter."""


def in_one_loop(graph: Graph, row: frozenset[str]) -> Graph:
    results: dict[Node, Node] = {}
    for is_narrow, deviations, mean in _moments(graph, row):
        total = mean.args[0]
        (x,) = total.args
        about_zero = replace(reduced("sum", call("mul", x, x), row), name="raw_squares")
        of_mean = call("mul", total, mean, name="mean_squares")
        least = call("add", call("mul", of_mean, const(3.0, x)), const(_LEAST_SQUARES, x))
        is_finite = call("lt", about_zero, const(math.inf, x))
        is_centred = call("bitwise_and", call("lt", least, about_zero), is_finite, name="is_centred")
        is_centred = replace(is_centred, remark=_WHY_CENTRED)
        needed_anyway = needed_outside(graph, Gate(is_narrow, True))
        corrections = [n for n in graph.leaves("sum") if n.over == row and n not in needed_anyway]
        for node in (deviations, *corrections):
            results[node] = replace(node, args=(call("where", is_centred, const(0.0, x), node.args[0]),))
        quick, around_mean = call("sub", about_zero, of_mean), replace(results[deviations], name="deviations")
        results[deviations] = call("where", is_centred, quick, around_mean, name=deviations.name)
    return substituted(graph, results) if results else graph


def _moments(graph: Graph, row: frozenset[str]) -> Iterator[tuple[Node, Node, Node]]:
    """For each corrected mean: the test of whether its row is narrow, the sum of squares, and the mean."""
    for node in graph.leaves("bitwise_and"):
        found = match(node, _IS_NARROW, squares="float32", mean="float32", count="float32")
        if found is None or found["mean"].args[1:] != (found["count"],):
            continue
        match found["squares"]:
            case Node("sum", _, (Node(_, _, (Node("sub", _, (x, mean)) as a, b)),), over=over) if a is b:
                if over == row and mean is found["mean"] and mean.args[0].args == (x,):
                    yield node, found["squares"], mean
