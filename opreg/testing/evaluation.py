"""Carry each function's stated error through a formula, node by node."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from opreg.dtypes import Array, numpy_dtype
from opreg.functions import FUNCTIONS
from opreg.ir import LEAVES, SCANS, TOPK, Graph, Node
from opreg.lower.centring import subtracted_means
from opreg.lower.unfusing import shared_products
from opreg.testing import allowances, interval, moving
from opreg.testing.dot_range import Factor, as_taken, dot_range
from opreg.testing.frame import gone_axes
from opreg.testing.interval import LARGEST, ROUNDOFF, SMALLEST_NORMAL, Interval, hull
from opreg.testing.ranges import cast_range, function_range

_SUMS = ("sum", "cumsum", "scatter_add")
DOUBLE_SLACK = 2.0**-40  # far above float64's own error, and far below float32's
FAST_EXP_SLACK = 1.173 * 2.0**-23  # CUDA's guide gives __expf an error of 2 + floor(abs(1.173 * x)) ULP


class Leaves(NamedTuple):
    """What a formula reads. The arrays have one rank, and broadcast together."""

    ports: Mapping[str, Array]
    scalars: Mapping[str, Any]
    shape: tuple[int, ...]  # the whole extent of each dimension
    positions: Callable[[Iterable[str]], tuple[int, ...]]  # the dimensions that stand for a graph's axes


class Leeway(NamedTuple):
    """What a kernel may do beyond the functions' bounds."""

    fast_exp: bool = False  # round the argument of exp, as `tl.exp` does on a GPU
    limited_domains: bool = False  # give NaN outside a function's domain, as the PTO targets do
    by_hand: bool = False  # fuse any product, leave a mean uncorrected, or keep any step more exact
    raises: bool = False  # raise IndexError for an index out of range, as the host backends must


ANY_KERNEL = Leeway(limited_domains=True, by_hand=True)


class Evaluation:
    """The values that a kernel may give if it follows the formula in float32."""

    may_flush = True  # a function with an error bound may take a subnormal argument as zero

    def __init__(self, graph: Graph, leaves: Leaves, leeway: Leeway) -> None:
        self.leaves, self.leeway = leaves, leeway
        self.values: dict[Node, Interval] = {}
        self.products: dict[Node, Interval] = {}  # rounded or not, as a fused multiply-add sees them
        self.unfused = set() if leeway.by_hand else shared_products(graph)
        self.corrected_means = {} if leeway.by_hand else subtracted_means(graph)
        self.rescaled = allowances.rescaled_terms(graph)
        self.masks, self.masked_scores = allowances.masks(graph), allowances.masked_scores(graph)
        needed_later = {exp.args[0] for weights in self.rescaled.values() for exp in weights.values()}
        for masks in (*self.masks.values(), *self.masked_scores.values()):
            needed_later |= {mask.condition for mask in masks}
        self.own_elements = own_elements(graph)
        needed_later |= {arg for gather in self.own_elements.values() for arg in gather.args[1:]}
        self.has_index_outside = False
        unread = dict(graph.uses)
        with np.errstate(all="ignore"):
            for node in graph.nodes:
                self.values[node] = self.leaf(node) if node.op in LEAVES else self.computed(node)
                for arg in node.args:
                    unread[arg] -= 1
                    if not unread[arg] and arg not in needed_later:
                        del self.values[arg]
                        self.products.pop(arg, None)

    def leaf(self, node: Node) -> Interval:
        if node.op in ("load", "index"):
            value = self.leaves.ports[node.value]
        else:
            number = node.value if node.op == "const" else self.leaves.scalars[node.value]
            value = np.full([1] * len(self.leaves.shape), number, numpy_dtype(node.dtype))
        return Interval.point(value.astype(np.float64) if node.dtype == "float32" else value)

    def computed(self, node: Node) -> Interval:
        fusable = self.products if node.op in ("add", "sub", *_SUMS) else {}
        args = [fusable.get(arg) or self.values[arg] for arg in node.args]
        if node.op == "cast":
            return self.cast(node, args[0])
        if node.op in ("sum", "dot"):
            args = [self._term(node, *pair) for pair in zip(node.args, args, strict=True)]
        if masks := self.masked_scores.get(node):
            args = [allowances.with_skipped(args[0], self._hidden_by(masks), -math.inf)]
        if node.op == "dot":
            total = self.dot(node, args)
            return interval.with_either_zero(self.with_error(node, total, [])) if total.is_float else total
        if node.at:
            moved = self._moved(node, args)
            return self.with_error(node, moved, []) if moved.is_float and node.op in _SUMS else moved
        function = FUNCTIONS[node.op]
        if node.op == "exp" and self.leeway.fast_exp:
            args = [interval.loosened(args[0], FAST_EXP_SLACK)]
        if self.may_flush and function.ulps > 0.5 and args[-1].is_float:
            args = [interval.flushed(arg) for arg in args]
        true = self.true_range(node, args)
        if gather := self.own_elements.get(node):
            is_itself = self._subscript(gather, [self.values[arg] for arg in gather.args[1:]]).picks
            as_equals = Interval.point(np.array(node.op != "lt"))
            return true.replaced(is_itself & ~args[0].nan & ~args[1].nan, as_equals)
        if not true.is_float or node.op == "where":
            return true
        result = self.with_error(node, true, args)
        if node.op == "mul" and node not in self.unfused:
            self.products[node] = hull([result, true])
        if node in self.corrected_means:
            row = self.values[self.corrected_means[node]]
            result = _exact_if_constant(result, row, self.leaves.positions(node.args[0].over))
        return result if function.signed else interval.with_either_zero(result)

    def cast(self, node: Node, x: Interval) -> Interval:
        return cast_range(x, node.dtype)

    def dot(self, node: Node, args: Sequence[Interval]) -> Interval:
        if args[0].is_float:
            args = [interval.flushed(as_taken(x, node.value)) for x in args]
        axes = self.leaves.positions(node.over)
        total = dot_range(*self.factors(node, args), axes, self.leaves.shape, node.value)
        for arg, x in zip(node.args, args, strict=True):
            if node in self.rescaled and arg not in self.rescaled[node]:
                # Until the last rescale and the division, each of these may have a weight of 1.
                sizes = np.fmax(abs(x.low), abs(x.high))
                reach = np.where(np.isfinite(sizes), sizes, 0).sum(axes, keepdims=True)
                total = total.replaced(reach > LARGEST, interval.anything(total.low))
        return total

    def true_range(self, node: Node, args: Sequence[Interval]) -> Interval:
        if node.reduces:
            return moving.reduced(node.op, args[0], self.leaves.positions(node.over), self.leaves.shape)
        function = FUNCTIONS[node.op]
        if node.op in ("add", "sub") and any(arg in self.products for arg in node.args):
            function = replace(function, real=partial(interval.sticky_sum, negates=node.op == "sub"))
        return function_range(function, args, self.leeway.limited_domains)

    def with_error(self, node: Node, true: Interval, args: Sequence[Interval]) -> Interval:
        ulps = _ulps(node)
        return interval.within_ulps(true, ulps) if ulps > 0.5 else interval.rounded(true)

    def factors(self, dot: Node, args: Sequence[Interval]) -> tuple[Factor, Factor]:
        a, b = (Factor(x, self._is_masked(arg)) for arg, x in zip(dot.args, args, strict=True))
        return a, b

    def _term(self, reduction: Node, operand: Node, x: Interval) -> Interval:
        """An operand of a sum or a dot, with what Online and Skip may make of it."""
        if exp := self.rescaled.get(reduction, {}).get(operand):
            terms = math.prod(self.leaves.shape[axis] for axis in self.leaves.positions(reduction.over))
            x = interval.loosened(x, allowances.rescaling_error(self.values[exp.args[0]], terms))
        return allowances.with_skipped(x, self._is_masked(operand), 0.0)

    def _is_masked(self, operand: Node) -> Array:
        return self._hidden_by(self.masks.get(operand, ()))

    def _hidden_by(self, masks: Sequence[allowances.Mask]) -> Array:
        hidden = (mask.hides(self.values[mask.condition]) for mask in masks)
        return reduce(np.logical_or, hidden, np.array(False))

    def _subscript(self, node: Node, args: Sequence[Interval]) -> moving.Subscript:
        (axis,) = self.leaves.positions(node.at)
        return moving.Subscript(args[0], args[1], axis, self.leaves.shape[axis])

    def _moved(self, node: Node, args: Sequence[Interval]) -> Interval:
        shape, (axis,) = self.leaves.shape, self.leaves.positions(node.at)
        if node.op in SCANS:
            return moving.scanned(node.op, args[0], axis, shape[axis])
        if node.op in TOPK:
            chosen_from = self.leaves.positions(node.over)
            return moving.best(args[0], args[1].low, chosen_from, axis, shape, node.op == "topk_indices")
        subscript = self._subscript(node, args[1:])
        # A `where` that has no elements may leave the index a single number.
        has_indices = all(shape[k] for k in self.leaves.positions(node.args[1].along | node.args[2].along))
        self.has_index_outside |= has_indices and subscript.is_outside
        if node.op == "gather":
            return moving.gathered(args[0], subscript)
        value = args[-1]
        if value.is_float and not is_copy(node.args[-1]):
            value = interval.with_either_zero(value)
        gone = self.leaves.positions(gone_axes(node))
        return moving.scattered(args[0], subscript, value, gone, shape, adds=node.op == "scatter_add")


class UnroundedEvaluation(Evaluation):
    """Numbers and integers may also keep the digits that float32 drops."""

    def leaf(self, node: Node) -> Interval:
        x = super().leaf(node)
        # A number that needs all its bits was probably rounded, as 0.1 is.
        if node.op != "load" and x.is_float and np.frexp(x.low)[0] * 2**16 % 1 > 0:
            return interval.loosened(x, ROUNDOFF)
        return x

    def cast(self, node: Node, x: Interval) -> Interval:
        result = super().cast(node, x)
        if result.is_float and not x.is_float:
            return hull([result, Interval(x.low.astype(float), x.high.astype(float), result.nan)])
        return result


class OracleEvaluation(UnroundedEvaluation):
    """Also holds what float64 gives, and marks where a float32 intermediate overflows or underflows."""

    def __init__(self, graph: Graph, leaves: Leaves, leeway: Leeway) -> None:
        self.out_of_range = dict.fromkeys(graph.nodes, np.zeros([1] * len(leaves.shape), bool))
        super().__init__(graph, leaves, leeway)

    def computed(self, node: Node) -> Interval:
        flags = [self.out_of_range[arg] for arg in node.args]
        if node.reduces or node.at:
            mixed = self.leaves.positions([*node.over, *node.at, *gone_axes(node)])
            inherited = reduce(np.logical_or, (each.any(axis=mixed, keepdims=True) for each in flags))
        elif node.op == "where":
            condition = self.values[node.args[0]]
            inherited = flags[0] | (flags[1] & condition.high) | (flags[2] & ~condition.low)
        else:
            inherited = reduce(np.logical_or, flags)
        self.out_of_range[node] = np.asarray(inherited)
        return super().computed(node)

    def with_error(self, node: Node, true: Interval, args: Sequence[Interval]) -> Interval:
        self.out_of_range[node] = self.out_of_range[node] | _leaves_range(true, [] if node.reduces else args)
        in_double = interval.loosened(true, DOUBLE_SLACK) if _ulps(node) else true
        return hull([super().with_error(node, true, args), in_double])


class BetterEvaluation(UnroundedEvaluation):
    """The true result: no step is rounded, and none overflows or underflows.

    For a kernel written by hand any step may be rounded after all, as in one that scales to stay in range.
    """

    may_flush = False
    SUM_SCALE = 2.0**-600  # brings the terms of any sum below float32's largest value, and loses none

    def dot(self, node: Node, args: Sequence[Interval]) -> Interval:
        axes = self.leaves.positions(node.over)
        return dot_range(*self.factors(node, args), axes, self.leaves.shape, node.value, largest=np.inf)

    def true_range(self, node: Node, args: Sequence[Interval]) -> Interval:
        if not args[0].is_float or node.op not in ("add", "sub", "sum"):
            return super().true_range(node, args)
        if node.op == "sum":
            total = super().true_range(node, [interval.scaled(args[0], self.SUM_SCALE)])
            return interval.scaled(total, 1 / self.SUM_SCALE)
        # Even float64 loses the 1 in 1e30 + 1, so each end is rounded outward.
        sums = (partial(interval.sum_toward, end, negates=node.op == "sub") for end in (-np.inf, np.inf))
        return hull(function_range(replace(FUNCTIONS[node.op], real=real), args) for real in sums)

    def with_error(self, node: Node, true: Interval, args: Sequence[Interval]) -> Interval:
        if not self.leeway.by_hand:
            return interval.loosened(true, DOUBLE_SLACK) if _ulps(node) > 0.5 else true
        rounded = interval.at_any_scale(true, partial(super().with_error, node, args=args))
        return hull([rounded, true])


def own_elements(graph: Graph) -> dict[Node, Node]:
    """The comparisons such as `x > gather(x, V, i)`, each with its gather. At `i`, no error can tip them."""
    found = {}
    for node in graph.nodes:
        if node.op in ("eq", "lt", "le"):
            for x, other in (node.args, node.args[::-1]):
                if other.op == "gather" and other.args[0] is x and other.along.isdisjoint(other.at):
                    found[node] = other
    return found


def is_copy(node: Node) -> bool:
    """Whether its elements are an input's, to the bit."""
    return node.op == "load" or (node.op == "gather" and is_copy(node.args[0]))


def _ulps(node: Node) -> float:
    return 0 if node.at or node.op == "dot" else FUNCTIONS[node.op].ulps


def _exact_if_constant(mean: Interval, x: Interval, axes: tuple[int, ...]) -> Interval:
    """The corrected mean of a row of equal values is that value."""
    least = x.low.min(axes, keepdims=True, initial=np.inf)
    is_constant = least == x.high.max(axes, keepdims=True, initial=-np.inf)
    is_finite = np.isfinite(mean.low) & np.isfinite(mean.high) & ~mean.nan
    return mean.replaced(is_constant & is_finite, Interval.point(least))


def _leaves_range(true: Interval, args: Sequence[Interval]) -> Array:
    """Where a true value is too large or too small for float32; exp(1000) is so even for float64."""
    size = np.maximum(abs(true.low), abs(true.high))
    is_pole = reduce(
        np.logical_or, (np.isinf(x.low) | np.isinf(x.high) | x.contains(0) for x in args), np.array(not args)
    )
    return np.asarray(
        ((size > LARGEST) & ~(np.isinf(size) & is_pole)) | ((size > 0) & (size < SMALLEST_NORMAL))
    )
