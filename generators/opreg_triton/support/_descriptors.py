"""Describe a product's operand to the copy engine that GPUs have from Hopper on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from opreg.runtime import dispatch

from ._arguments import INT32_REACH, Pointer
from ._schedule import ceil_div

_ALIGNMENT = 16  # bytes, of the address and of each stride but the last
_LONGEST_BLOCK = 256


class Side(NamedTuple):
    """One axis of an operand."""

    extent: int
    stride: int
    block: int


class Matrices(NamedTuple):
    """A stack of matrices with dense rows, and the block of one that a trip takes."""

    origin: Pointer
    shape: list[int]
    strides: list[int]
    block: list[int]
    is_turned: bool  # its last two axes are the other way round in the kernel


def matrices_of(origin: Pointer, sides: Sequence[Side], itemsize: int) -> Matrices | None:
    """None if the engine cannot address them."""
    *outer, rows, columns = sides
    is_turned = columns.stride != 1
    if is_turned:
        rows, columns = columns, rows
    step = _ALIGNMENT // itemsize
    if columns.stride != 1 or origin.offset % step != 0 or max(rows.block, columns.block) > _LONGEST_BLOCK:
        return None
    if not all(0 < side.extent < INT32_REACH // 2 for side in sides):
        return None
    found = [columns._replace(stride=1)]
    for side in reversed([*outer, rows]):
        if side.extent == 1:  # any stride would do, so it gets that of a dense tensor
            side = side._replace(stride=ceil_div(found[0].extent * found[0].stride, step) * step)
        if side.stride <= 0 or side.stride % step != 0:
            return None
        found.insert(0, side)
    shape, strides, block = map(list, zip(*found, strict=True))
    return Matrices(origin, shape, strides, list(map(dispatch.fixed, block)), is_turned)


def checked_descriptor(base: Any, matrices: Matrices) -> Any:
    """For the launch that compiles. None without an engine, or for a tensor that is off alignment.

    Either holds for every later call of this kind too.
    """
    import torch
    import triton

    is_recent = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 6)
    if (
        not is_recent
        or torch.cuda.get_device_capability(base.device) < (9, 0)
        or base.data_ptr() % _ALIGNMENT
    ):
        return None
    from triton.tools.tensor_descriptor import TensorDescriptor

    return TensorDescriptor(base, matrices.shape, matrices.strides, matrices.block)
