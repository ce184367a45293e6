"""The ranges of gathers, scatters, scans and top-k. Arrays have one rank, and axes are positions in it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opreg.dtypes import Array
from opreg.testing.interval import Interval, anything, differs, hull, with_either_zero
from opreg.testing.ranges import reduction_range, running_sum_range, sums_range

_HUGE = float(np.finfo(np.float64).max)


class Subscript(NamedTuple):
    """Positions along one axis, each of which counts where its condition holds."""

    position: Interval
    condition: Interval
    axis: int
    size: int

    @property
    def is_outside(self) -> bool:
        """Whether some index that counts is surely out of range."""
        return bool(
            (self.condition.low & ((self.position.high < 0) | (self.position.low >= self.size))).any()
        )

    @property
    def picks(self) -> Array:
        """Along the axis, whether each position is surely the one that is taken."""
        shape = [self.size if k == self.axis else 1 for k in range(self.position.low.ndim)]
        is_sure = self.condition.low & (self.position.low == self.position.high)
        return np.asarray(is_sure & (self.position.low == np.arange(self.size).reshape(shape)))


def reduced(name: str, x: Interval, axes: Sequence[int], shape: Sequence[int]) -> Interval:
    """`shape` has the extent of every axis, whether `x` varies along it or not."""
    last = range(-len(axes) - 1, -1)
    rows = _each(x, lambda part: np.moveaxis(part[..., None], axes, last))
    total = reduction_range(name, rows, [*(shape[axis] for axis in axes), 1])
    return _each(total, lambda part: np.moveaxis(part, last, axes)[..., 0])


def gathered(x: Interval, at: Subscript) -> Interval:
    """As on a device, an index out of range reads NaN, or the lowest integer."""
    zero = Interval.point(np.zeros([1] * x.low.ndim, x.low.dtype))
    missing = Interval.point(np.full_like(zero.low, np.nan if x.is_float else anything(x.low).low))
    first, last = at.position.low, at.position.high
    result = missing
    if at.size:
        x, places = _along(x, [at.axis], [at.size]), np.clip(first, 0, at.size - 1)
        result = _each(x, lambda part: np.take_along_axis(part, places, at.axis))
        if (first != last).any():  # an index that error leaves open may be any in the row
            least, most = (
                f.reduce(end, at.axis, keepdims=True) for f, end in ((np.fmin, x.low), (np.fmax, x.high))
            )
            whole = Interval(least, most, np.asarray(x.nan.any(at.axis, keepdims=True)))
            result = result.replaced(first != last, with_either_zero(whole) if x.is_float else whole)
    result = result.replaced((first < 0) | (last >= at.size), hull([result, missing]))
    result = result.replaced((last < 0) | (first >= at.size), missing)
    result = result.replaced(at.condition.low != at.condition.high, hull([result, zero]))
    return result.replaced(~at.condition.high, zero)


def scattered(
    base: Interval, at: Subscript, value: Interval, gone: Sequence[int], shape: Sequence[int], adds: bool
) -> Interval:
    """`gone` are the axes that only the index and the value have. A write out of range is dropped."""
    sizes = [1 if axis == at.axis else extent for axis, extent in enumerate(_shape(base))]
    spread = [extent if axis in gone else 1 for axis, extent in enumerate(shape)]
    written = np.broadcast_shapes(sizes, spread, _shape(at.position), _shape(at.condition), _shape(value))
    result_shape = [1 if axis in gone else extent for axis, extent in enumerate(written)]
    result_shape[at.axis] = at.size

    ramps: Sequence[Array] = np.indices(written, sparse=True)
    coordinates = [0 if axis in gone else ramp for axis, ramp in enumerate(ramps)]
    coordinates[at.axis] = at.position.low
    counts = np.broadcast_to(at.condition.low & (at.position.low >= 0) & (at.position.low < at.size), written)
    chosen = tuple(np.broadcast_to(coordinate, written)[counts] for coordinate in coordinates)
    result = _each(base, lambda part: np.broadcast_to(part, result_shape).flatten())
    if counts.any():
        places = np.ravel_multi_index(chosen, result_shape)
        terms = _each(value, lambda part: np.broadcast_to(part, written)[counts])
        touched, new = (_sums if adds else _any_of)(result, places, terms)
        for old_part, new_part in zip(_parts(result), _parts(new), strict=True):
            old_part[touched] = new_part
    result = _each(result, lambda part: part.reshape(result_shape))

    is_open = at.condition.high & ((at.position.low != at.position.high) | ~at.condition.low)
    return result.replaced(is_open.any((*gone, at.axis), keepdims=True), anything(result.low))


def scanned(name: str, x: Interval, axis: int, size: int) -> Interval:
    x = _along(x, [axis], [size])
    if name == "cumsum":
        total = running_sum_range(_each(x, lambda part: np.moveaxis(part, axis, -1)))
        return _each(total, lambda part: np.moveaxis(part, -1, axis))
    extreme = np.maximum if name == "cummax" else np.minimum
    low, high = extreme.accumulate(x.low, axis), extreme.accumulate(x.high, axis)
    return Interval(low, high, np.logical_or.accumulate(x.nan, axis))


def best(
    x: Interval, position: Array, axes: Sequence[int], k_axis: int, shape: Sequence[int], indices: bool
) -> Interval:
    """The j-th value lies between the j-th largest of each end. Its index is any that could be it."""
    x, k = _along(x, axes, [shape[axis] for axis in axes]), shape[k_axis]
    last = range(-len(axes), 0)

    def rows(array: Array) -> Array:
        moved = np.moveaxis(np.broadcast_to(array, x.low.shape), axes, last)
        return moved.reshape(*moved.shape[: -len(axes)], math.prod(moved.shape[-len(axes) :]))

    def placed(chosen: Array) -> Array:
        spread = chosen.reshape(*chosen.shape[:-1], *[1] * (len(axes) - 1), k)
        return np.moveaxis(spread, last, axes).swapaxes(axes[-1], k_axis)

    low, high, positions = rows(x.low), rows(x.high), rows(position)
    if x.is_float:  # NaN ranks above infinity
        low = np.where(np.isnan(low), np.inf, np.clip(low, -_HUGE, _HUGE))
        high = np.where(rows(x.nan), np.inf, np.clip(high, -_HUGE, _HUGE))
    least, most = (np.sort(end)[..., ::-1][..., :k] for end in (low, high))
    if not indices:
        return _each(_from_ranks(least, most), placed)

    order = np.lexsort((-positions, low))[..., ::-1][..., :k]
    first = final = np.take_along_axis(positions, order, -1)
    if (is_wide := (low != high).any(-1, keepdims=True)).any():
        meets = (low[..., None, :] <= most[..., None]) & (least[..., None] <= high[..., None, :])
        first = np.where(is_wide, np.where(meets, positions[..., None, :], low.shape[-1]).min(-1), first)
        final = np.where(is_wide, np.where(meets, positions[..., None, :], 0).max(-1), final)
    return _each(Interval(first, final, np.zeros(first.shape, bool)), placed)


def _from_ranks(least: Array, most: Array) -> Interval:
    if least.dtype.kind != "f":
        return Interval(least, most, np.zeros(least.shape, bool))
    low, high = (np.where(abs(end) == _HUGE, end * np.inf, end) for end in (least, most))
    only_nan = least == np.inf
    low, high = (np.where(only_nan, np.nan, end) for end in (low, high))
    return with_either_zero(Interval(low, high, most == np.inf))


def _by_place(places: Array, terms: Interval) -> tuple[Array, Interval, Array]:
    """The places that are written, their terms in that order, and where each one's terms start."""
    order = np.argsort(places, kind="stable")
    touched, starts = np.unique(places[order], return_index=True)
    return touched, _each(terms, lambda part: part[order]), starts


def _any_of(old: Interval, places: Array, terms: Interval) -> tuple[Array, Interval]:
    touched, runs, starts = _by_place(places, terms)
    has_nan = np.logical_or.reduceat(runs.nan, starts)
    whole = Interval(np.fmin.reduceat(runs.low, starts), np.fmax.reduceat(runs.high, starts), has_nan)
    first = np.repeat(starts, np.diff(starts, append=len(places)))
    differing = differs(runs.low, runs.low[first]) | differs(runs.high, runs.high[first])
    is_mixed = np.logical_or.reduceat(differing, starts)
    return touched, whole.replaced(is_mixed, with_either_zero(whole)) if whole.is_float else whole


def _sums(old: Interval, places: Array, terms: Interval) -> tuple[Array, Interval]:
    touched = np.unique(places)
    parts = zip(_parts(old), _parts(terms), strict=True)
    with_old = Interval(*(np.concatenate([before[touched], added]) for before, added in parts))
    _, runs, starts = _by_place(np.concatenate([touched, places]), with_old)
    total = sums_range(runs, starts)
    return touched, with_either_zero(total) if total.is_float else total


def _parts(x: Interval) -> tuple[Array, Array, Array]:
    return x.low, x.high, x.nan


def _shape(x: Interval) -> tuple[int, ...]:
    return np.broadcast_shapes(*(part.shape for part in _parts(x)))


def _each(x: Interval, change: Callable[[Array], Array]) -> Interval:
    shape = _shape(x)
    return Interval(*(change(np.broadcast_to(part, shape)) for part in _parts(x)))


def _along(x: Interval, axes: Sequence[int], sizes: Sequence[int]) -> Interval:
    """With its whole extent along these axes, though it may not vary there."""
    shape = [dict(zip(axes, sizes, strict=True)).get(axis, extent) for axis, extent in enumerate(_shape(x))]
    return _each(x, lambda part: np.broadcast_to(part, shape))
