"""Where a kernel may leave the formula's order, by the scheduler's Online and Skip rules.

These look at the formula alone, so an element's interval is the same whichever program computes it.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from opreg.dtypes import Array
from opreg.functions import FUNCTIONS
from opreg.ir import Graph, Node
from opreg.testing.interval import ROUNDOFF, Interval, hull

_FARTHEST = 104  # below -104, exp gives zero in float32


class Mask(NamedTuple):
    condition: Node
    hides_where: bool

    def hides(self, condition: Interval) -> Array:
        return condition.high if self.hides_where else ~condition.low


def rescaled_terms(graph: Graph) -> dict[Node, dict[Node, Node]]:
    """For each sum or dot that may run beside its `amax`: the operands with `exp(s - amax(s))` as a
    factor, each with that `exp`."""
    found = {}
    for node in _float_sums(graph):
        weights = {
            arg: factor for arg in node.args for factor in _factors(arg) if _is_shifted_exp(factor, node.over)
        }
        if weights:
            found[node] = weights
    return found


def rescaling_error(exponent: Interval, terms: int) -> Array:
    """The relative error that a term gains while the running maximum rises to the row's.

    Each rise costs an `exp` and a product, and a row of n has about ln(n) rises, for which log2(n) are
    allowed. The exponent is also rounded piece by piece, and not whole.
    """
    rises = terms.bit_length()
    reach = np.fmin(abs(exponent.low), _FARTHEST)
    return np.asarray(ROUNDOFF * (rises * (2 * FUNCTIONS["exp"].ulps + 1) + 2 * reach))


def masks(graph: Graph) -> dict[Node, list[Mask]]:
    """For each operand of a sum or a dot, the conditions under which a kernel may take it as zero."""
    found: dict[Node, list[Mask]] = {}
    for operand in (arg for node in _float_sums(graph) for arg in node.args):
        nodes = list(reached(operand, lambda node: () if node.reduces else node.args))
        found[operand] = [mask for node in nodes for mask in _own_masks(node, (0, -math.inf))]
        found[operand] += [Mask(node.args[2], hides_where=False) for node in nodes if node.op == "gather"]
    return found


def masked_scores(graph: Graph) -> dict[Node, list[Mask]]:
    """For each maximum, the conditions under which a score is -inf before something is added to it."""

    def follow(node: Node) -> tuple[Node, ...]:
        if node.op == "where":
            return node.args[1:]
        return node.args if node.op in ("add", "sub", "mul", "div") else ()

    return {
        peak: [mask for node in reached(peak.args[0], follow) for mask in _own_masks(node, (-math.inf,))]
        for peak in graph.leaves("amax")
    }


def with_skipped(x: Interval, is_masked: Array, identity: float) -> Interval:
    """Skip leaves out a masked term, even one that the formula makes NaN, as `0 * inf` or `-inf + inf`."""
    if not (skipped := x.nan & is_masked).any():
        return x
    return x.replaced(skipped, hull([x, Interval.point(np.array(identity))]))


def _float_sums(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op in ("sum", "dot") and node.dtype == "float32"]


def _own_masks(node: Node, fillings: tuple[float, ...]) -> Iterator[Mask]:
    if node.op != "where":
        return
    numbers = [branch.value if branch.op == "const" else None for branch in node.args[1:]]
    for number, is_taken_where in zip(numbers, (True, False), strict=True):
        is_neutral = number == 0 and -math.inf in numbers  # as in a mask that is added to scores
        if number in fillings and not is_neutral:
            yield Mask(node.args[0], is_taken_where)


def _factors(term: Node) -> Iterator[Node]:
    def follow(node: Node) -> tuple[Node, ...]:
        if node.op in ("mul", "neg", "cast"):
            return node.args
        if node.op == "where":
            return node.args[1:]
        return node.args[:1] if node.op == "div" else ()

    return reached(term, follow)


def _is_shifted_exp(node: Node, over: frozenset[str]) -> bool:
    if node.op != "exp" or node.args[0].op != "sub":
        return False
    shift = reached(node.args[0].args[1], lambda each: () if each.reduces else each.args)
    return any(each.op == "amax" and each.over == over for each in shift)


def reached(root: Node, follow: Callable[[Node], tuple[Node, ...]]) -> Iterator[Node]:
    pending, seen = [root], {root}
    while pending:
        node = pending.pop()
        yield node
        new = [arg for arg in dict.fromkeys(follow(node)) if arg not in seen]
        seen.update(new)
        pending += new
