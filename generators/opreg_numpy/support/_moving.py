"""Gathers, scatters, scans and top-k on lined-up arrays. Axes come as tuples, counted from the end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axes = tuple[int, ...]


def gather(x: Array, index: Any, condition: Any, size: Array, axis: Axes) -> Array:
    index, condition = (_with_rank(a, x.ndim) for a in np.broadcast_arrays(index, condition))
    _check_range(index[condition], size.item())
    if not size.item():
        x = x.sum(axis, x.dtype, keepdims=True)  # an element to stand in
    taken = np.take_along_axis(x, np.where(condition, index, 0), *axis)
    return np.where(condition, taken, np.zeros(1, x.dtype))


def scatter(
    base: Array, index: Any, condition: Any, size: Array, value: Array, axis: Axes, gone: Axes
) -> Array:
    result, places, values = _scattered(base, index, condition, size.item(), value, axis, gone)
    result[places] = values
    return result


def scatter_add(
    base: Array, index: Any, condition: Any, size: Array, value: Array, axis: Axes, gone: Axes
) -> Array:
    result, places, values = _scattered(_wide(base), index, condition, size.item(), value, axis, gone)
    np.add.at(result, places, values)
    return result.astype(base.dtype)


def cumsum(x: Array, axis: Axes) -> Array:
    return np.cumsum(x, *axis, dtype=_wide(x).dtype).astype(x.dtype)


def cummax(x: Array, axis: Axes) -> Array:
    return np.maximum.accumulate(x, axis[0])


def cummin(x: Array, axis: Axes) -> Array:
    return np.minimum.accumulate(x, axis[0])


def topk(x: Array, position: Array, size: Array, rank: Array, axes: Axes, k: Axes) -> Array:
    return _best(x, position, rank, axes, k)[0]


def topk_indices(x: Array, position: Array, size: Array, rank: Array, axes: Axes, k: Axes) -> Array:
    return _best(x, position, rank, axes, k)[1]


def _best(x: Array, position: Array, rank: Array, axes: Axes, k: Axes) -> list[Array]:
    """NaN first, then from the largest down, and in a tie the lower position first."""
    last = range(-len(axes), 0)
    rows = [np.moveaxis(a, axes, last) for a in np.broadcast_arrays(x, position)]
    others = rows[0].shape[: -len(axes)]
    values, positions = (row.reshape(*others, np.prod(row.shape[-len(axes) :])) for row in rows)
    order = np.lexsort((-positions, values))[..., ::-1][..., : rank.size]
    results = []
    for row in (values, positions):
        chosen = np.take_along_axis(row, order, -1).reshape(*others, *[1] * (len(axes) - 1), rank.size)
        results.append(np.moveaxis(chosen, last, axes).swapaxes(axes[-1], k[0]))
    return results


def _scattered(
    base: Array, index: Any, condition: Any, size: int, value: Array, axis: Axes, gone: Axes
) -> tuple[Array, tuple[Array, ...], Array]:
    """A copy of the base, the places to write in it, and the values for them."""
    rank = max(base.ndim, np.ndim(index), np.ndim(condition), value.ndim, -axis[0])
    base, index, condition, value = (_with_rank(a, rank) for a in (base, index, condition, value))
    others = list(base.shape)
    others[axis[0]] = 1
    written = np.broadcast_shapes(tuple(others), index.shape, condition.shape, value.shape)
    shape = list(written)
    places: list[Array] = list(np.indices(written, sparse=True))
    for each in gone:
        shape[each], places[each] = 1, np.zeros(1, int)
    shape[axis[0]], places[axis[0]] = size, index
    chosen = np.broadcast_to(condition, written)
    *where, values = (np.broadcast_to(array, written)[chosen] for array in (*places, value))
    _check_range(where[axis[0]], size)
    return np.broadcast_to(base, shape).copy(), tuple(where), values


def _check_range(indices: Array, size: int) -> None:
    outside = indices[(indices < 0) | (indices >= size)]
    if outside.size:
        raise IndexError(f"index {outside[0]} is out of range for an axis of {size} elements")


def _wide(x: Array) -> Array:
    return x.astype(np.float64) if x.dtype == np.float32 else x


def _with_rank(array: Any, rank: int) -> Array:
    return np.reshape(array, (1,) * (rank - np.ndim(array)) + np.shape(array))
