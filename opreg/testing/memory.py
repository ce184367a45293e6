"""Arrays of any strides, in poisoned buffers with guard bytes around them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opreg.dtypes import ITEMSIZE, Array, numpy_dtype
from opreg.runtime.dispatch import View

GUARD_BYTES = 512  # a multiple of every alignment that a target asks for
POISON = 0x7B  # repeated, it is a huge number in every dtype, and not a bool


class _GuardedBytes(np.ndarray[Any, np.dtype[np.uint8]]):
    """Tells these buffers from whatever else an array may be a view of."""


def guarded(view: View, misaligned: bool = False) -> Array:
    itemsize = ITEMSIZE[view.dtype]
    start, strides = GUARD_BYTES + misaligned * itemsize, [stride * itemsize for stride in view.strides]
    buffer = _GuardedBytes(start + _span(view.shape, strides, itemsize) + GUARD_BYTES, np.uint8)
    buffer.fill(POISON)
    return np.ndarray(view.shape, numpy_dtype(view.dtype), buffer, start, strides)


def guarded_copy(array: Array) -> Array:
    """Of a guarded array, with its strides, its alignment and the bytes around it."""
    original, start = buffer_of(array)
    buffer = _GuardedBytes(original.size, np.uint8)
    buffer[...] = original
    return np.ndarray(array.shape, array.dtype, buffer, start, array.strides)


def buffer_of(array: Array) -> tuple[Array, int]:
    """The bytes that an array spans, with its guards if it has any, and the byte at which it starts."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner, _GuardedBytes):
        return np.asarray(owner), array.ctypes.data - owner.ctypes.data
    corner: tuple[Any, ...] = (*[slice(1)] * array.ndim, ...)
    first = array[corner].reshape(-1).view(f"u{array.itemsize}")
    elements = _span(array.shape, array.strides, array.itemsize) // array.itemsize
    return as_strided(first, [elements], [array.itemsize]).view(np.uint8), 0


@contextmanager
def compacted(
    inputs: Mapping[str, Any], outputs: Mapping[str, Array]
) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """An array goes to a device with all the memory that it spans, so a small part is taken out first.

    An output that is an input stays one array, and gets its values at the end.
    """
    arrays = {id(a): a for a in (*inputs.values(), *outputs.values()) if isinstance(a, np.ndarray)}
    copies = {key: a.copy() for key, a in arrays.items() if buffer_of(a)[0].nbytes > 4 * a.nbytes + 2**20}
    yield (
        {name: copies.get(id(value), value) for name, value in inputs.items()},
        {name: copies.get(id(array), array) for name, array in outputs.items()},
    )
    for array in outputs.values():
        if id(array) in copies:
            array[...] = copies[id(array)]


def _span(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else last + itemsize


def is_poison(array: Array) -> Array:
    bits = array.view(f"u{array.itemsize}")
    return np.asarray(bits == np.full(array.itemsize, POISON, np.uint8).view(bits.dtype)[0])


def stray_writes(array: Array) -> Array:
    """The offsets, in bytes from a guarded array's start, of bytes outside it that have changed."""
    buffer, start = buffer_of(array)
    changed = buffer != POISON
    np.ndarray((*array.shape, array.itemsize), bool, changed, start, (*array.strides, 1))[...] = False
    return np.asarray(np.flatnonzero(changed) - start)
