"""What a reference calls for the forms that NumPy has no function for. Each is copied into the tests that do.

Arrays are lined up, and axes count from the end. A written-out case has no index out of range.
"""

from typing import Any

import numpy as np


def _dot(a: Any, b: Any, axes: tuple[int, ...]) -> Any:
    a, b = np.broadcast_arrays(a.astype(float), b.astype(float))  # views, so there is no array of products
    every = list(range(a.ndim))
    total = np.einsum(a, every, b, every, [k for k in every if k - a.ndim not in axes])
    return np.expand_dims(total, axes)


def _gather(x: Any, index: Any, condition: Any, axis: int) -> Any:
    index = np.where(condition, index, np.zeros([1] * x.ndim, int))
    return np.where(condition, np.take_along_axis(x, index, axis), np.zeros(1, x.dtype))


def _scatter(result: Any, index: Any, condition: Any, value: Any, axis: int, adds: bool) -> Any:
    """`result` has its whole shape. The elements go one at a time, as in the definition."""
    result, others = np.array(result), list(result.shape)
    others[axis] = 1
    index, condition, value, _ = np.broadcast_arrays(index, condition, value, np.empty(others))
    for source in map(tuple, np.argwhere(condition)):
        target = [k if result.shape[position] > 1 else 0 for position, k in enumerate(source)]
        target[axis] = index[source]
        result[tuple(target)] = result[tuple(target)] + value[source] if adds else value[source]
    return result


def _topk_indices(x: Any, position: Any, rank: Any, axes: tuple[int, ...]) -> Any:
    """Each turn takes the first of the greatest that are left. NaN is the greatest of all."""
    is_left, found = np.ones(np.broadcast_shapes(x.shape, position.shape), bool), np.array(0)
    for turn in range(rank.size):
        best = np.where(is_left, x, _lowest(x)).max(axes, keepdims=True)
        is_best = is_left & ((x == best) | (x != x))
        first = np.where(is_best, position, position.size).min(axes, keepdims=True)
        is_left, found = is_left & (position != first), np.where(rank == turn, first, found)
    return found


def _topk(x: Any, position: Any, rank: Any, axes: tuple[int, ...]) -> Any:
    return np.where(position == _topk_indices(x, position, rank, axes), x, _lowest(x)).max(
        axes, keepdims=True
    )


def _lowest(x: Any) -> Any:
    return -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
