"""Carry each function's stated error through a formula, to the values that an output may hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from opreg.dtypes import Array, kind_of, numpy_dtype
from opreg.functions import FUNCTIONS
from opreg.ir import LEAVES, Graph, Node
from opreg.op import Op
from opreg.runtime.arrays import allocate_outputs, bind_arrays, port_array, with_constants
from opreg.runtime.dispatch import Plan
from opreg.testing import interval
from opreg.testing.interval import LARGEST, ROUNDOFF, SMALLEST_NORMAL, Interval, hull
from opreg.testing.ranges import cast_range, function_range, reduction_range

DOUBLE_SLACK = 2.0**-40  # far above float64's own error, and far below float32's
FAST_EXP_SLACK = 1.173 * 2.0**-23  # CUDA's guide gives __expf an error of 2 + floor(abs(1.173 * x)) ULP


@dataclass(frozen=True)
class Bounds:
    """For each element of an output, in its dtype. Both ends are NaN where only NaN is right."""

    lower: Array
    upper: Array
    nan: Array  # NaN is allowed
    signed: bool  # the sign of a zero counts
    out_of_range: Array  # a float32 intermediate overflowed or underflowed; only tracked for oracles

    def accepts(self, got: Array) -> Array:
        if got.dtype == bool:  # as bytes, since only 0 and 1 are bools
            return np.asarray((self.lower <= got.view(np.uint8)) & (got.view(np.uint8) <= self.upper))
        if kind_of(got.dtype.name) == "integer":
            return np.asarray((self.lower <= got) & (got <= self.upper))
        with np.errstate(invalid="ignore"):
            lower, value, upper = (array.astype(np.float32) for array in (self.lower, got, self.upper))
        inside = (lower <= value) & (value <= upper)
        if self.signed:
            inside &= (value != 0) | np.where(np.signbit(value), np.signbit(lower), ~np.signbit(upper))
        return np.asarray(inside | (self.nan & np.isnan(value)))


def acceptance(
    op: Op, inputs: Mapping[str, Any], attrs: Mapping[str, Any], doubles: bool = False, fast_exp: bool = False
) -> dict[str, Bounds]:
    """With `doubles`, the intervals also hold what an evaluation in float64 gives, as an oracle's does.

    With `fast_exp`, `exp` may round its argument, as `tl.exp` does on a GPU. No generated kernel gets that.
    """
    # Row-major copies make the intervals independent of how the dispatcher treats strides.
    dense = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in inputs.items()}
    plan = bind_arrays(op.signature, dense, attrs)
    graph = op.variant_of(plan).graph
    lower, upper = allocate_outputs(op.signature, plan), allocate_outputs(op.signature, plan)
    nan, out_of_range = (
        {name: np.zeros(array.shape, bool) for name, array in lower.items()} for _ in range(2)
    )
    if not plan.empty:
        with np.errstate(all="ignore"):
            evaluation = Evaluation(graph, plan, with_constants(plan, dense), doubles, fast_exp)
            for port, node in graph.stores.items():
                value = evaluation.values[node]
                ends = [end.astype(np.float32) if value.is_float else end for end in (value.low, value.high)]
                parts = (*ends, value.nan, evaluation.out_of_range[node])
                for tensors, part in zip((lower, upper, nan, out_of_range), parts, strict=True):
                    if tensors[op.port_tensors[port]].size:
                        port_array(plan, port, tensors)[...] = part
    unsigned = {op.port_tensors[port] for port, node in graph.stores.items() if not _is_about_signs(node)}
    return {n: Bounds(lower[n], upper[n], nan[n], n not in unsigned, out_of_range[n]) for n in lower}


def _is_about_signs(node: Node) -> bool:
    """A copy, or one function with signed zeros. Longer formulas have equal forms that differ there."""
    is_single = (
        node.op in FUNCTIONS and FUNCTIONS[node.op].signed and all(arg.op in LEAVES for arg in node.args)
    )
    return is_single or node.op == "load"


class Evaluation:
    def __init__(
        self, graph: Graph, plan: Plan, tensors: Mapping[str, Array], doubles: bool, fast_exp: bool = False
    ) -> None:
        self.plan, self.tensors, self.doubles, self.fast_exp = plan, tensors, doubles, fast_exp
        self.values: dict[Node, Interval] = {}
        self.products: dict[Node, Interval] = {}  # rounded or not, as a fused multiply-add sees them
        self.out_of_range: dict[Node, Array] = {}
        unread = dict(graph.uses)
        for node in graph.nodes:
            self.out_of_range[node] = self._inherited_flags(node)
            self.values[node] = self._leaf(node) if node.op in LEAVES else self._computed(node)
            for arg in node.args:
                unread[arg] -= 1
                for table in (self.values, self.products, self.out_of_range) if not unread[arg] else ():
                    table.pop(arg, None)

    def _leaf(self, node: Node) -> Interval:
        if node.op in ("load", "index"):
            value = port_array(self.plan, node.value, self.tensors)
        else:
            number = node.value if node.op == "const" else self.plan.scalars[node.value]
            value = np.full([1] * len(self.plan.kept + self.plan.reduced), number, numpy_dtype(node.dtype))
        if node.dtype != "float32":
            return Interval.point(value)
        value = value.astype(np.float64)
        if self.doubles and node.op != "load" and np.frexp(value)[0] * 2**16 % 1 > 0:
            # A number that needs all its bits was probably rounded, and the oracle has more of its digits.
            return Interval(value - abs(value) * ROUNDOFF, value + abs(value) * ROUNDOFF, value != value)
        return Interval.point(value)

    def _computed(self, node: Node) -> Interval:
        fuses = self.products if node.op in ("add", "sub", "sum") else {}
        args = [fuses.get(arg) or self.values[arg] for arg in node.args]
        if node.op == "cast":
            result = cast_range(args[0], node.dtype)
            if self.doubles and result.is_float and not args[0].is_float:
                return hull(
                    [result, Interval(args[0].low.astype(float), args[0].high.astype(float), result.nan)]
                )
            return result
        function = FUNCTIONS[node.op]
        if not node.reduces and any(arg in fuses for arg in node.args):
            function = replace(function, real=partial(interval.sticky_sum, negates=node.op == "sub"))
        if node.op == "exp" and self.fast_exp:
            args = [_loosened(args[0], FAST_EXP_SLACK)]
        if function.ulps > 0.5 and args[-1].is_float:
            args = [interval.flushed(arg) for arg in args]
        true = (
            reduction_range(node.op, args[0], self.plan.reduced)
            if node.reduces
            else function_range(function, args)
        )
        if not true.is_float or node.op == "where":
            return true
        result = interval.within_ulps(true, function.ulps) if function.ulps > 0.5 else interval.rounded(true)
        if self.doubles:
            result = hull([result, _loosened(true, DOUBLE_SLACK) if function.ulps else true])
            self.out_of_range[node] = self.out_of_range[node] | _leaves_range(
                true, [] if node.reduces else args
            )
        if node.op == "mul":
            self.products[node] = hull([result, true])
        return result if function.signed else interval.with_either_zero(result)

    def _inherited_flags(self, node: Node) -> Array:
        flags = [self.out_of_range[arg] for arg in node.args]
        if not self.doubles or not flags:
            return np.zeros([1] * len(self.plan.kept + self.plan.reduced), bool)
        if node.reduces:
            return np.asarray(flags[0].any(axis=tuple(range(-len(self.plan.reduced), 0)), keepdims=True))
        if node.op == "where":
            condition = self.values[node.args[0]]
            return np.asarray(flags[0] | (flags[1] & condition.high) | (flags[2] & ~condition.low))
        return reduce(np.logical_or, flags)


def _loosened(x: Interval, share: float) -> Interval:
    return Interval(x.low * (1 - np.sign(x.low) * share), x.high * (1 + np.sign(x.high) * share), x.nan)


def _leaves_range(true: Interval, args: Sequence[Interval]) -> Array:
    """Where a true value is too large or too small for float32; exp(1000) is so even for float64."""
    size = np.maximum(abs(true.low), abs(true.high))
    is_pole = reduce(
        np.logical_or, (np.isinf(x.low) | np.isinf(x.high) | x.contains(0) for x in args), np.array(not args)
    )
    return np.asarray(
        ((size > LARGEST) & ~(np.isinf(size) & is_pole)) | ((size > 0) & (size < SMALLEST_NORMAL))
    )
