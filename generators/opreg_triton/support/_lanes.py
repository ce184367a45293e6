"""What the kernels of steps share. A call chooses the axes that a tile spans. Any other has no AXIS."""

import triton
import triton.language as tl

from ._functions import maximum, minimum, row_cumsum, row_sum


@triton.jit
def stretch(position, each, count):
    """The range at a position, if `count` things are dealt out in stretches of `each`."""
    first = position * each
    return first, tl.minimum(first + each, count)


@triton.jit
def along(BLOCK: tl.constexpr, AXIS: tl.constexpr, RANK: tl.constexpr, INDEX: tl.constexpr):
    """0 to BLOCK - 1 along one of a tile's RANK axes. Without an AXIS it is the scalar 0."""
    if AXIS is None:
        found = tl.full((), 0, INDEX)
    else:
        found = tl.arange(0, BLOCK).to(INDEX)
        for _ in tl.static_range(AXIS):
            found = tl.expand_dims(found, 0)
        for _ in tl.static_range(RANK - 1 - AXIS):
            found = tl.expand_dims(found, -1)
    return found


# These reduce along an AXIS, unless it is None. A single result is a scalar.


@triton.jit
def sum(value, AXIS: tl.constexpr):
    if AXIS is not None:
        value = tl.sum(value) if value.numel == value.shape[AXIS] else tl.sum(value, AXIS, keep_dims=True)
    return value


@triton.jit
def amax(value, AXIS: tl.constexpr):
    if AXIS is not None:
        if value.numel == value.shape[AXIS]:
            value = tl.reduce(value, None, maximum)
        else:
            value = tl.reduce(value, AXIS, maximum, keep_dims=True)
    return value


@triton.jit
def amin(value, AXIS: tl.constexpr):
    if AXIS is not None:
        if value.numel == value.shape[AXIS]:
            value = tl.reduce(value, None, minimum)
        else:
            value = tl.reduce(value, AXIS, minimum, keep_dims=True)
    return value


# These scan likewise. `lanes` are those of that axis, since a value may be the same in all of them.


@triton.jit
def cumsum(value, lanes, AXIS: tl.constexpr):
    if AXIS is not None:
        value = tl.cumsum(tl.broadcast(value, lanes)[0], AXIS)
    return value


@triton.jit
def cummax(value, lanes, AXIS: tl.constexpr):
    if AXIS is not None:
        value = tl.associative_scan(tl.broadcast(value, lanes)[0], AXIS, maximum)
    return value


@triton.jit
def cummin(value, lanes, AXIS: tl.constexpr):
    if AXIS is not None:
        value = tl.associative_scan(tl.broadcast(value, lanes)[0], AXIS, minimum)
    return value


# In a batch-invariant op, a tile that spans a row spans nothing else.


@triton.jit
def invariant_sum(value):
    if len(value.shape) > 0:
        value = tl.sum(row_sum(tl.reshape(value, (1, value.numel))))
    return value


@triton.jit
def invariant_cumsum(value, lanes, AXIS: tl.constexpr):
    if AXIS is not None:
        value = row_cumsum(tl.broadcast(value, lanes)[0])
    return value
