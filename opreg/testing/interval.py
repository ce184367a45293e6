"""Sets of values, element by element, and how float32 rounding widens them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from opreg.dtypes import Array, float_info

LARGEST = float(np.finfo(np.float32).max)
SMALLEST_NORMAL = 2.0**-126
ROUNDOFF = 2.0**-24
_EXPONENT_BITS = 0x7FF << 52  # of a float64


@dataclass(frozen=True)
class Interval:
    """All values from `low` to `high`, with -0 below +0, and NaN too where `nan` is set.

    Floats are held in float64, and both ends are NaN where nothing else is possible. Integers and bools
    keep their own dtype.
    """

    low: Array
    high: Array
    nan: Array

    @classmethod
    def point(cls, value: Array) -> "Interval":
        return cls(value, value, value != value)

    @property
    def is_float(self) -> bool:
        return bool(self.low.dtype.kind == "f")

    def contains(self, value: float) -> Array:
        inside: Array = (self.low <= value) & (value <= self.high)
        if value == 0 and self.is_float:
            return inside & (np.signbit(self.low) if np.signbit(value) else ~np.signbit(self.high))
        return inside

    def replaced(self, where: Array, other: "Interval") -> "Interval":
        if not where.any():
            return self
        ends = zip((other.low, other.high, other.nan), (self.low, self.high, self.nan), strict=True)
        return Interval(*(np.where(where, new, old) for new, old in ends))


def anything(like: Array) -> Interval:
    if like.dtype.kind == "f":
        return Interval(np.array(-np.inf), np.array(np.inf), np.array(True))
    low, high = (False, True) if like.dtype == bool else (np.iinfo(like.dtype).min, np.iinfo(like.dtype).max)
    return Interval(np.array(low, like.dtype), np.array(high, like.dtype), np.array(False))


def hull(intervals: Iterable[Interval]) -> Interval:
    return reduce(_hull_of_two, intervals)


def _hull_of_two(a: Interval, b: Interval) -> Interval:
    low, high = np.asarray(np.fmin(a.low, b.low)), np.asarray(np.fmax(a.high, b.high))
    if a.is_float:
        if (zeros := (a.low == 0) & (b.low == 0)).any():
            np.copyto(low, -0.0, where=zeros & (np.signbit(a.low) | np.signbit(b.low)))
        if (zeros := (a.high == 0) & (b.high == 0)).any():
            np.copyto(high, 0.0, where=zeros & ~(np.signbit(a.high) & np.signbit(b.high)))
    return Interval(low, high, a.nan | b.nan)


def differs(a: Array, b: Array) -> Array:
    """Unlike `!=`, this tells the zeros apart and finds NaN equal to itself."""
    if a.dtype.kind != "f":
        return np.asarray(a != b)
    return np.asarray(((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b)))


def rounded(x: Interval) -> Interval:
    low = _nearest(x.low)
    return Interval(low, low if x.high is x.low else _nearest(x.high), x.nan)


def sticky_sum(a: Array, b: Array, negates: bool = False) -> Array:
    """a + b, or a - b, rounded to odd, so that rounding it again to float32 gives what rounding once would.

    An unrounded product may lie on a tie, and an addend far below float64's last bit then decides it.
    """
    total, lost = _two_sum(a, -b if negates else b)
    is_inexact = abs(lost) > 0
    toward_zero = total.view(np.int64) - (is_inexact & (np.signbit(lost) != np.signbit(total)))
    return np.asarray(toward_zero | is_inexact).view(np.float64)


def sum_toward(end: float, a: Array, b: Array, negates: bool = False) -> Array:
    """a + b, or a - b, rounded toward one of the infinities."""
    total, lost = _two_sum(a, -b if negates else b)
    return _next_toward(end, total, where=lost * np.sign(end) > 0)


def loosened(x: Interval, share: float | Array) -> Interval:
    return Interval(x.low * (1 - np.sign(x.low) * share), x.high * (1 + np.sign(x.high) * share), x.nan)


def scaled(x: Interval, factor: float) -> Interval:
    return Interval(x.low * factor, x.high * factor, x.nan)


def at_any_scale(x: Interval, rounding: Callable[[Interval], Interval]) -> Interval:
    """A float32 rounding as it would be if exponents had no limits."""
    (low, low_exponent), (high, high_exponent) = np.frexp(x.low), np.frexp(x.high)
    near_one = rounding(Interval(low, high, x.nan))
    return Interval(np.ldexp(near_one.low, low_exponent), np.ldexp(near_one.high, high_exponent), x.nan)


def rounded_once(values: Array, dtype: np.dtype[Any]) -> Array:
    """From float64 to the nearest value of a float type. A cast may stop at float32, and round twice."""
    info = float_info(dtype)
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    return np.asarray(np.rint(values / step) * step).astype(dtype)


def within_ulps(x: Interval, ulps: float) -> Interval:
    """The float32 values within `ulps` of a member. An error changes no sign, zero or infinity."""
    return flushed(Interval(_lowest_within(x.low, ulps), -_lowest_within(-x.high, ulps), x.nan))


def flushed(x: Interval) -> Interval:
    """Adds the zero to which a subnormal member may be flushed."""
    low_flushes = (x.low > 0) & (x.low < SMALLEST_NORMAL)
    high_flushes = (x.high < 0) & (x.high > -SMALLEST_NORMAL)
    if not (low_flushes.any() or high_flushes.any()):
        return x
    return Interval(np.where(low_flushes, 0.0, x.low), np.where(high_flushes, -0.0, x.high), x.nan)


def with_either_zero(x: Interval) -> Interval:
    low_is_zero, high_is_zero = x.low == 0, x.high == 0
    if not (low_is_zero.any() or high_is_zero.any()):
        return x
    return Interval(np.where(low_is_zero, -0.0, x.low), np.where(high_is_zero, 0.0, x.high), x.nan)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost."""
    total = np.asarray(a + b)
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _nearest(values: Array) -> Array:
    return values.astype(np.float32).astype(np.float64)


def _lowest_within(values: Array, ulps: float) -> Array:
    power_of_two = (values.view(np.int64) & _EXPONENT_BITS).view(np.float64)
    bound = np.asarray(values - ulps * 2.0**-23 * np.clip(power_of_two, SMALLEST_NORMAL, 2.0**1023))
    np.copyto(bound, 0.0, where=(values > 0) & (bound < 0))
    np.copyto(bound, values, where=values == 0)
    nearest = bound.astype(np.float32)
    inward = _next_toward(np.inf, nearest, where=nearest < bound).astype(np.float64)
    np.copyto(inward, -np.inf, where=bound < -LARGEST)
    return inward


def _next_toward(end: float, values: Array, where: Array) -> Array:
    """As `np.nextafter`, which is many times slower. No value may be asked to cross zero."""
    bits = values.view(f"i{values.itemsize}")
    grows = np.signbit(values) == (end < 0)
    return np.asarray(bits + (where & grows) - (where & ~grows)).view(values.dtype)
