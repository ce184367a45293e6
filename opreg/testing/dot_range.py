"""The range of a `dot`, from matrix products of its operands' midpoints and radii.

No array has an element for each product. Arrays have one rank, and axes are positions in it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opreg.dtypes import HALVES, INTEGER_RANGES, Array, DType, float_info, numpy_dtype
from opreg.testing.interval import LARGEST, ROUNDOFF, SMALLEST_NORMAL, Interval, anything, loosened


class Factor(NamedTuple):
    """One operand."""

    values: Interval
    is_masked: Array  # where a condition makes it zero, so that a kernel may skip the product


def as_taken(x: Interval, dtype: DType) -> Interval:
    """An operand as a matrix unit gets it: off by a roundoff, unless it is one value that `dtype` holds.

    Rounding the two ends would not do. Flash attention rounds each weight before it knows the row's
    maximum and total, and so at another scale than the formula's.
    """
    if dtype not in HALVES:
        return x
    is_held = (x.low == x.high) & (x.low.astype(numpy_dtype(dtype)).astype(np.float64) == x.low)
    if is_held.all():
        return x
    info = float_info(numpy_dtype(dtype))
    wide, underflow = loosened(x, float(info.eps) / 2), float(info.smallest_subnormal) / 2
    low = np.where(x.low >= 0, np.maximum(wide.low - underflow, 0), wide.low - underflow)
    high = np.where(x.high <= 0, np.minimum(wide.high + underflow, 0), wide.high + underflow)
    largest = float(info.max)
    low, high = np.where(low < -largest, -np.inf, low), np.where(high > largest, np.inf, high)
    return Interval(low, high, x.nan).replaced(is_held, x)


def dot_range(
    a: Factor, b: Factor, axes: Sequence[int], shape: Sequence[int], dtype: DType, largest: float = LARGEST
) -> Interval:
    """With the error of its sum, which overflows past `largest`. `shape` has every axis's extent."""
    product = _Product(axes, shape)
    (a_middle, a_radius), (b_middle, b_radius) = _ball(a.values), _ball(b.values)
    middle, b_size = product(a_middle, b_middle), abs(b_middle) + b_radius
    radius = np.zeros_like(middle)
    if a_radius.any():
        radius = radius + product(a_radius, b_size)
    if b_radius.any():
        radius = radius + product(abs(a_middle), b_radius)
    if not a.values.is_float:
        return _as_int32(middle, radius)

    size = product(abs(a_middle) + a_radius, b_size)
    slack = _roundoffs(product.terms, dtype) * ROUNDOFF * size + product.terms * SMALLEST_NORMAL * (size > 0)
    is_exact = product.all(_is_whole(a.values)) & product.all(_is_whole(b.values)) & (size <= 2**24)
    radius = radius + np.where(is_exact, 0, slack)
    low, high = middle - radius, middle + radius
    # In some order of summation, all products of one sign come first.
    may_fall, may_rise = (size - low) / 2 > largest, (size + high) / 2 > largest
    finite = Interval(np.where(may_fall, -np.inf, low), np.where(may_rise, np.inf, high), may_fall & may_rise)
    if _is_finite(a.values) and _is_finite(b.values):
        return finite
    return _with_infinities(finite, a, b, product)


class _Product:
    """`sum(a * b)` over some axes, which stay as ones."""

    def __init__(self, axes: Sequence[int], shape: Sequence[int]) -> None:
        self.axes = tuple(axes)
        self.reduced = [extent if axis in axes else 1 for axis, extent in enumerate(shape)]
        self.terms = math.prod(self.reduced)

    def __call__(self, a: Array, b: Array) -> Array:
        a, b = self._whole(a), self._whole(b)
        shape = [1 if k in self.axes else n for k, n in enumerate(np.broadcast_shapes(a.shape, b.shape))]
        operands: list[Any] = []
        for x in (a, b):
            operands += [x.squeeze().astype(np.float64), _long_axes(x.shape)]
        return np.reshape(np.einsum(*operands, _long_axes(shape), optimize=True), shape)

    def meet(self, a: Array, b: Array) -> Array:
        """Whether some product has one factor of each kind."""
        return self(a, b) > 0 if a.any() and b.any() else np.array(False)

    def all(self, x: Array) -> Array:
        return np.asarray(self._whole(x).all(self.axes, keepdims=True))

    def _whole(self, x: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(self.reduced)))


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [axis for axis, extent in enumerate(shape) if extent != 1]


def _roundoffs(terms: int, dtype: DType) -> float:
    """A GPU's unit for half types truncates as it adds, so there the errors do not cancel."""
    return 1 + (terms if dtype in HALVES else min(terms, 2 * math.sqrt(terms)))


def _ball(x: Interval) -> tuple[Array, Array]:
    """The midpoint and the radius of its finite members."""
    low, high = x.low.astype(np.float64), x.high.astype(np.float64)
    if not _is_finite(x):
        has_none = np.isnan(low) | (low == np.inf) | (high == -np.inf)
        low = np.where(has_none, 0, np.where(low == -np.inf, np.minimum(high, -LARGEST), low))
        high = np.where(has_none, 0, np.where(high == np.inf, np.maximum(low, LARGEST), high))
    return (low + high) / 2, (high - low) / 2


def _is_finite(x: Interval) -> bool:
    return bool(np.isfinite(x.low).all() and np.isfinite(x.high).all() and not x.nan.any())


def _is_whole(x: Interval) -> Array:
    return np.asarray((x.low == x.high) & (x.low == np.rint(x.low)))


def _as_int32(middle: Array, radius: Array) -> Interval:
    """float64 holds these sums exactly. One value wraps; a range that would is left open."""
    low, high = np.ceil(middle - radius).astype(np.int64), np.floor(middle + radius).astype(np.int64)
    lowest, highest = INTEGER_RANGES["int32"]
    result = Interval(low.astype(np.int32), high.astype(np.int32), np.array(False))
    return result.replaced((low != high) & ((low < lowest) | (high > highest)), anything(result.low))


def _with_infinities(finite: Interval, a: Factor, b: Factor, product: _Product) -> Interval:
    """What the products with an infinite or NaN factor make of the sum of the others."""
    meet = product.meet
    may_fall, may_rise, may_be_nan = finite.low == -np.inf, finite.high == np.inf, finite.nan
    falls = rises = is_nan = np.array(False)
    for (x, _), (y, is_masked) in ((a, b), (b, a)):
        may_rise = may_rise | meet(x.high == np.inf, y.high > 0) | meet(x.low == -np.inf, y.low < 0)
        may_fall = may_fall | meet(x.high == np.inf, y.low < 0) | meet(x.low == -np.inf, y.high > 0)
        rises = rises | meet(x.low == np.inf, y.low > 0) | meet(x.high == -np.inf, y.high < 0)
        falls = falls | meet(x.low == np.inf, y.high < 0) | meet(x.high == -np.inf, y.low > 0)

        may_be_zero = (y.low <= 0) & (y.high >= 0)
        may_be_nan = may_be_nan | ~product.all(~x.nan) | meet(np.isinf(x.low) | np.isinf(x.high), may_be_zero)
        is_taken = ~(may_be_zero & is_masked)
        is_infinite, is_zero = (x.low == np.inf) | (x.high == -np.inf), (y.low == 0) & (y.high == 0)
        is_nan = is_nan | meet(np.isnan(x.low), is_taken) | meet(is_infinite, is_zero & is_taken)
    is_nan = is_nan | (falls & rises)
    return Interval(
        np.select([is_nan, rises, may_fall], [np.nan, np.inf, -np.inf], finite.low),
        np.select([is_nan, falls, may_rise], [np.nan, -np.inf, np.inf], finite.high),
        may_be_nan | (may_fall & may_rise),
    )
