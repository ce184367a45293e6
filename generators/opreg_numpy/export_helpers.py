"""The functions that an exported file may call. Each is copied into the files that do."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def _claimed(name: str, array: Any) -> Any:
    """An input that is updated in place."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} is updated in place, so it must be an array")
    if not array.flags.writeable:
        raise ValueError(f"{name} is updated in place, so it must be writeable")
    return array


def _row_major(array: Any) -> Any:
    return np.asarray(array, order="C")


def _apart(value: Any, *updated: Any) -> Any:
    """An input that an update could overwrite is copied first."""
    return value.copy() if [each for each in updated if np.may_share_memory(value, each)] else value


def _may_overlap(first: Any, second: Any) -> bool:
    return bool(np.shares_memory(first, second))


def _check(name: str, array: Any, dtypes: list[str], shape: Any = None) -> None:
    if not isinstance(array, (np.ndarray, np.generic)):
        raise TypeError(f"{name} must be an array")
    if array.dtype.name not in dtypes:
        raise TypeError(f"{name} is {array.dtype}, but must be {' or '.join(dict.fromkeys(dtypes))}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {list(array.shape)}, but must have {list(shape)}")


def _first_tensor(*values: Any) -> Any:
    for value in values:
        if isinstance(value, (np.ndarray, np.generic)):
            return value
    raise TypeError("at least one input of each type must be an array")


def _as_tensor(name: str, value: Any, dtype: str, rounded: bool = True) -> Any:
    """A number for a float input becomes a float32 array, `rounded` to `dtype` on the way or not."""
    if not isinstance(value, (int, float)):
        _check(name, value, [dtype])
        return value
    with np.errstate(all="ignore"):
        if "float" in dtype:
            return np.array(value, np.float32).astype(dtype if rounded else "float32").astype("float32")
        number = np.array(value).astype(dtype)
    if number.item() != value:
        raise ValueError(f"{name} is {value}, which {dtype} cannot hold")
    return number


def _expanded(
    name: str, array: Any, shape: Sequence[int], exact: Sequence[int] = (), leading: int = 0
) -> Any:
    """A view of this shape. Missing axes go after the `leading` ones; the `exact` ones do not broadcast."""
    own = [*array.shape[:leading], *[1] * (len(shape) - array.ndim), *array.shape[leading:]]
    fits = len(own) == len(shape) and not [axis for axis in exact if own[axis] != shape[axis]]
    if not fits or [axis for axis, extent in enumerate(own) if extent not in (1, shape[axis])]:
        raise ValueError(f"{name} has shape {list(array.shape)}, which does not fit {list(shape)}")
    return np.broadcast_to(array.reshape(own), shape)


def _widened(array: Any) -> Any:
    """Half types compute in float32. With an axis, an array keeps its dtype beside a Python number."""
    return np.atleast_1d(array.astype("float32") if "float16" in array.dtype.name else array)
