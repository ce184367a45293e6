"""Run native code on arrays that lie against pages which may not be touched, so that a stray read shows."""

import ctypes
import mmap
import os
from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opreg.dtypes import Array

_GUARD = 2**24  # bytes, which cost no memory. A padded row of a tile may lie far from its tensor


def run_between_guard_pages(run: Callable[[Mapping[int, Array]], None], arrays: Sequence[Array]) -> None:
    """`run` gets a copy of each array by its `id`: first just after a guard, and then just before one."""
    for is_at_end in (False, True):
        copies = {id(array): _guarded(array, is_at_end) for array in arrays}
        child = os.fork()
        if child == 0:
            try:
                run(copies)
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        side = "past the end" if is_at_end else "before the start"
        assert status >= 0, f"a kernel touched memory {side} of a tensor, or far from any (signal {-status})"
        assert status == 0, "the kernels could not be called"
    for array in arrays:
        if array.flags.writeable:
            _span(array)[...] = _span(copies[id(array)])


def _guarded(array: Array, is_at_end: bool) -> Array:
    """A copy with the same strides, in memory that a child process shares."""
    span = _span(array)
    room = -(-max(span.size, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * _GUARD), np.uint8)
    for start in (0, _GUARD + room):
        if ctypes.CDLL(None).mprotect(
            ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(_GUARD), 0
        ):
            raise OSError("mprotect failed")
    start = _GUARD + (room - span.size if is_at_end else 0)
    memory[start : start + span.size] = span
    return np.ndarray(array.shape, array.dtype, memory, start, array.strides)


def _span(array: Array) -> Array:
    """The bytes from its first element to its last."""
    if not array.size:
        return np.empty(0, np.uint8)
    last = sum((extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True))
    corner: tuple[slice | EllipsisType, ...] = (*[slice(1)] * array.ndim, ...)
    first = array[corner].reshape(-1).view(f"u{array.itemsize}")
    return as_strided(first, [last // array.itemsize + 1], [array.itemsize]).view(np.uint8)
