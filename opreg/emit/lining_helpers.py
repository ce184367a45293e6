"""The functions that `Lining`'s expressions call. Each is copied into the files that do."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def _counts(axes: Sequence[Any], extents: Mapping[str, Any]) -> list[int]:
    """The axes of `...` count as one, and a number stands for itself."""
    return [int(np.prod(extents.get(axis, axis))) for axis in axes]


def _by_axes(array: Any, own: Sequence[Any], extents: Mapping[str, Any]) -> Any:
    """With a dimension for each of `extents`, of 1 unless it is among its `own`. Its parts come first."""
    order = [*(axis for axis in own if axis not in extents), *extents]
    array = np.reshape(array, _counts(own, extents) + [1] * (len(order) - len(own)))
    return np.moveaxis(array, range(len(own)), [order.index(axis) for axis in own])


def _from_axes(value: Any, own: Sequence[str], extents: Mapping[str, Any]) -> Any:
    """The reverse of `_by_axes`, as a new array. A value may be the same all along some axes."""
    value = np.broadcast_to(value, _counts([axis if axis in own else 1 for axis in extents], extents))
    value = np.moveaxis(value, [list(extents).index(axis) for axis in own], range(len(own)))
    return value.reshape(_counts(own, extents)).copy()
