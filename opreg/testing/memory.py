"""Arrays of any strides, in poisoned buffers with guard bytes around them."""

import numpy as np

from opreg.dtypes import ITEMSIZE, Array, numpy_dtype
from opreg.runtime.dispatch import View

GUARD_BYTES = 512  # a multiple of every alignment that a target asks for
POISON = 0x7B  # repeated, it is a huge number in every dtype, and not a bool


def guarded(view: View, misaligned: bool = False) -> Array:
    itemsize = ITEMSIZE[view.dtype]
    last = sum((extent - 1) * stride for extent, stride in zip(view.shape, view.strides, strict=True))
    start = GUARD_BYTES + misaligned * itemsize
    buffer = np.full(start + (0 not in view.shape) * (last + 1) * itemsize + GUARD_BYTES, POISON, np.uint8)
    return np.ndarray(
        view.shape, numpy_dtype(view.dtype), buffer, start, [s * itemsize for s in view.strides]
    )


def buffer_of(array: Array) -> tuple[Array, int]:
    """All the bytes that an array lies in, guards included, and the byte at which it starts."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    return owner.reshape(-1, order="A").view(np.uint8), array.ctypes.data - owner.ctypes.data


def is_poison(array: Array) -> Array:
    bits = array.view(f"u{array.itemsize}")
    return np.asarray(bits == np.full(array.itemsize, POISON, np.uint8).view(bits.dtype)[0])


def stray_writes(array: Array) -> Array:
    """The offsets, in bytes from a guarded array's start, of bytes outside it that have changed."""
    buffer, start = buffer_of(array)
    changed = buffer != POISON
    np.ndarray((*array.shape, array.itemsize), bool, changed, start, (*array.strides, 1))[...] = False
    return np.asarray(np.flatnonzero(changed) - start)
