"""The range of each kind of node over intervals of arguments, before any rounding."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from opreg.dtypes import INTEGER_RANGES, Array, DType, numpy_dtype
from opreg.functions import Function
from opreg.testing.interval import LARGEST, ROUNDOFF, Interval, anything, differs, hull

_MANY_ELEMENTS = 2**10


def function_range(function: Function, args: Sequence[Interval], limited: bool = True) -> Interval:
    """A function is monotone between its breaks, so its extremes lie at the corners that they make.

    A target that is `limited` to the function's domain may give NaN outside it.
    """
    if function.name in _OWN_RULES:
        return _OWN_RULES[function.name](*args)
    if args[0].is_float:
        return _float_range(function, args, limited)
    return _integer_range(function, args, _corners(function, args))


def cast_range(x: Interval, dtype: DType) -> Interval:
    if dtype not in INTEGER_RANGES:
        low, high = (
            end.astype(np.float32).astype(numpy_dtype(dtype)).astype(np.float64) for end in (x.low, x.high)
        )
        return Interval(low, low if x.low is x.high else high, x.nan)
    lowest, highest = INTEGER_RANGES[dtype]
    if x.is_float:
        is_open = x.nan | ~((np.trunc(x.low) >= lowest) & (x.high < float(highest + 1)))
    else:
        is_open = (x.low != x.high) & (
            (x.low.astype(np.int64) < lowest) | (x.high.astype(np.int64) > highest)
        )
    low, high = (np.where(is_open, 0, end).astype(dtype) for end in (x.low, x.high))
    return Interval(low, high, np.array(False)).replaced(is_open, anything(low))


def reduction_range(name: str, x: Interval, extents: Sequence[int]) -> Interval:
    """Over the last axes, which have `extents`. A float sum includes its error."""
    axes = tuple(range(-len(extents), 0))
    shape = (*np.broadcast_shapes(x.low.shape, x.high.shape, x.nan.shape)[: -len(extents)], *extents)
    low, high, nan = (np.broadcast_to(part, shape) for part in (x.low, x.high, x.nan))

    def over(reduction: Callable[..., Array], values: Array, **options: object) -> Array:
        return reduction(values, axis=axes, keepdims=True, **options)

    if name != "sum":
        whole = anything(low)
        extreme, start = (np.max, whole.low) if name == "amax" else (np.min, whole.high)
        return Interval(
            over(extreme, low, initial=start), over(extreme, high, initial=start), over(np.any, nan)
        )
    return _sum_range(
        Interval(low, high, nan), partial(over, np.sum), partial(over, np.any), math.prod(extents)
    )


def running_sum_range(x: Interval) -> Interval:
    """Along the last axis. Each element has the error of a sum of its own terms."""
    terms = np.arange(1, x.low.shape[-1] + 1)
    return _sum_range(x, partial(np.cumsum, axis=-1), partial(np.logical_or.accumulate, axis=-1), terms)


def sums_range(x: Interval, starts: Array) -> Interval:
    """Of each stretch of a vector, from one start to the next."""
    terms = np.diff(starts, append=len(x.low))
    total, any_of = partial(np.add.reduceat, indices=starts), partial(np.logical_or.reduceat, indices=starts)
    return _sum_range(x, total, any_of, terms)


def _sum_range(
    x: Interval, total: Callable[..., Array], any_of: Callable[..., Array], terms: int | Array
) -> Interval:
    low, high = x.low, x.high
    if not x.is_float:
        exact = Interval(total(low, dtype=low.dtype), total(high, dtype=low.dtype), np.array(False))
        reach = total(np.maximum(abs(low.astype(float)), abs(high.astype(float))))
        return exact.replaced(any_of(low != high) & (reach >= np.iinfo(low.dtype).max), anything(low))

    finite_low, finite_high = (np.where(np.isfinite(end), end, 0) for end in (low, high))
    roundoffs = np.maximum(np.minimum(terms - 1, 2 * np.sqrt(terms)), 0)
    slack = roundoffs * ROUNDOFF * total(np.maximum(abs(finite_low), abs(finite_high)))
    # In some order of summation, all terms of one sign come first.
    growth = 1 + roundoffs * ROUNDOFF
    least, most = total(np.minimum(low, 0)) * growth, total(np.maximum(high, 0)) * growth
    may_fall, may_rise = least < -LARGEST, most > LARGEST
    low_end = np.maximum(total(finite_low) - slack, least)
    high_end = np.minimum(total(finite_high) + slack, most)
    falls, rises = any_of(high == -np.inf), any_of(low == np.inf)
    only_nan = any_of(np.isnan(low)) | (falls & rises)
    return Interval(
        np.select([only_nan, rises, may_fall], [np.nan, np.inf, -np.inf], low_end),
        np.select([only_nan, falls, may_rise], [np.nan, -np.inf, np.inf], high_end),
        any_of(x.nan) | (may_fall & may_rise),
    )


def _corners(function: Function, args: Sequence[Interval]) -> list[tuple[Array, ...]]:
    return list(itertools.product(*(_extreme_points(arg, function.breaks) for arg in args)))


def _extreme_points(x: Interval, breaks: Sequence[float]) -> list[Array]:
    points = [x.low]
    if x.high is not x.low and (is_wide := differs(x.low, x.high)).any():
        points.append(x.high)
        for turn in (-0.0, 0.0, *breaks) if x.is_float else (0,):
            if (inside := is_wide & x.contains(turn)).any():
                points.append(np.where(inside, np.array(turn, x.low.dtype), x.low))
    if x.is_float and (x.nan & ~np.isnan(x.low)).any():
        points.append(np.where(x.nan, np.nan, x.low))
    return points


def _float_range(function: Function, args: Sequence[Interval], limited: bool) -> Interval:
    """Few elements have more corners than their ends make, so in a large array those are taken apart."""
    shape = np.broadcast_shapes(*(part.shape for x in args for part in (x.low, x.high, x.nan)))
    if math.prod(shape) < _MANY_ELEMENTS:
        return _over_corners(function, _corners(function, args), limited)
    ends = ([x.low] if x.high is x.low or not differs(x.low, x.high).any() else [x.low, x.high] for x in args)
    usual = _over_corners(function, list(itertools.product(*ends)), limited)
    is_rare = reduce(np.logical_or, (_has_inner_points(x, function.breaks) for x in args))
    if not is_rare.any():
        return usual
    is_rare = np.broadcast_to(is_rare, shape)
    few = [
        Interval(*(np.broadcast_to(part, shape)[is_rare] for part in (x.low, x.high, x.nan))) for x in args
    ]
    rare = _over_corners(function, _corners(function, few), limited)
    low, high, nan = (np.broadcast_to(part, shape).copy("K") for part in (usual.low, usual.high, usual.nan))
    low[is_rare], high[is_rare], nan[is_rare] = rare.low, rare.high, rare.nan
    return Interval(low, high, nan)


def _has_inner_points(x: Interval, breaks: Sequence[float]) -> Array:
    """Where an extreme may lie elsewhere than at an end."""
    found = x.nan & ~np.isnan(x.low)
    if x.high is not x.low:
        for turn in {0.0, *breaks}:
            found = found | ((x.low <= turn) & (turn <= x.high) & (x.low != x.high))
    return np.asarray(found)


def _over_corners(function: Function, corners: Sequence[Sequence[Array]], limited: bool) -> Interval:
    assert function.real
    result = hull(Interval.point(np.asarray(function.real(*corner))) for corner in corners)
    if function.piece and len(corners) > 1:
        pieces = hull(Interval.point(np.asarray(function.piece(*corner), float)) for corner in corners)
        result = result.replaced(pieces.low < pieces.high, anything(result.low))
    if limited and function.domain:
        outside = reduce(np.logical_or, (~np.asarray(function.domain(*corner)) for corner in corners))
        result = Interval(result.low, result.high, result.nan | outside)
    return result


def _integer_range(
    function: Function, args: Sequence[Interval], corners: Sequence[Sequence[Array]]
) -> Interval:
    value = function.logical if args[0].low.dtype == bool else function.integer
    assert value
    result = hull(Interval.point(np.asarray(value(*corner))) for corner in corners)
    is_open = np.array(False)
    if function.specified:
        is_open = reduce(np.logical_or, (~np.asarray(function.specified(*corner)) for corner in corners))
    if len(corners) > 1 and result.low.dtype != bool:
        # Corners are all the values of a two-valued argument. Between wider ones the result must be monotone.
        has_interior = reduce(np.logical_or, ((x.low != x.high) & (x.low != x.high - 1) for x in args))
        if function.real and not function.piece:
            real = hull(
                Interval.point(function.real(*(x.astype(float) for x in corner))) for corner in corners
            )
            lowest, highest = INTEGER_RANGES[result.low.dtype.name]
            has_interior = has_interior & (real.nan | (real.low < lowest) | (real.high >= highest + 1.0))
        is_open = is_open | has_interior
    return result.replaced(is_open, anything(result.low))


def _equal(a: Interval, b: Interval) -> Interval:
    surely = (a.low == b.high) & (a.high == b.low) & ~(a.nan | b.nan)
    return Interval(surely, (a.low <= b.high) & (b.low <= a.high), np.array(False))


def _where(condition: Interval, a: Interval, b: Interval) -> Interval:
    decided = b.replaced(condition.low, a)
    undecided = condition.low != condition.high
    return decided.replaced(undecided, hull([a, b])) if undecided.any() else decided


def _copysign(magnitude: Interval, sign: Interval) -> Interval:
    """No target promises the sign of a NaN."""
    size = hull(Interval.point(abs(x)) for x in _extreme_points(magnitude, ()))
    is_negative = Interval(
        np.signbit(sign.high) & ~sign.nan, np.signbit(sign.low) | sign.nan, np.array(False)
    )
    return _where(is_negative, Interval(-size.high, -size.low, size.nan), size)


_OWN_RULES: dict[str, Callable[..., Interval]] = {"eq": _equal, "where": _where, "copysign": _copysign}
