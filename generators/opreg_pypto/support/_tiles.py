"""Steps that take several of PyPTO's calls. A kernel calls them while PyPTO records it."""

import math
from typing import Any

import pypto


def broadcast_view(
    tensor: pypto.Tensor, spans: list[bool], view: list[int], offsets: list[Any], valid: list[Any]
) -> pypto.Tensor:
    """A view in the dtype that it computes in, repeated along each axis that the tensor does not span."""
    own_view, own_offsets, own_valid = list(view), list(offsets), list(valid)
    for axis in range(len(view)):
        if not spans[axis]:
            own_view[axis], own_offsets[axis], own_valid[axis] = 1, 0, 1
    value = widen(pypto.view(tensor, own_view, own_offsets, valid_shape=own_valid))
    return expand(value, own_valid, view, valid)


def expand(value: pypto.Tensor, own_valid: list[Any], view: list[int], valid: list[Any]) -> pypto.Tensor:
    """`expand_clone` takes one axis at a time."""
    shape, reached = list(value.shape), list(own_valid)
    for axis in reversed(range(len(view))):
        if shape[axis] != view[axis]:
            shape[axis], reached[axis] = view[axis], valid[axis]
            value = pypto.expand_clone(value, shape, valid_shape=reached)
    return value


def widen(value: pypto.Tensor) -> pypto.Tensor:
    """Halves compute in float32, and bytes in int16. Bytes convert only to and from float16."""
    if value.dtype in (pypto.DT_FP16, pypto.DT_BF16):
        return pypto.cast(value, pypto.DT_FP32)
    if value.dtype not in (pypto.DT_INT8, pypto.DT_UINT8):
        return value
    wide = pypto.cast(pypto.cast(value, pypto.DT_FP16), pypto.DT_INT16, pypto.CastMode.CAST_TRUNC)
    # The CPU verifier reads uint8 as signed.
    return pypto.bitwise_and(wide, 255) if value.dtype == pypto.DT_UINT8 else wide


def narrow(value: pypto.Tensor, dtype: pypto.DataType) -> pypto.Tensor:
    """From int16 to bytes, which convert only from float16."""
    if dtype == value.dtype:
        return value
    return pypto.cast(pypto.cast(value, pypto.DT_FP16), dtype, pypto.CastMode.CAST_TRUNC)


def full(shape: list[int], value: float, dtype: pypto.DataType, valid: list[Any]) -> pypto.Tensor:
    """For what `pypto.full` does not take: infinities, NaN, bools, and in code generation -0.0 and int16."""
    if dtype == pypto.DT_BOOL:
        return pypto.gt(pypto.full(shape, float(value), pypto.DT_FP32, valid_shape=valid), 0.0)
    if dtype == pypto.DT_INT16:
        floats = pypto.full(shape, float(value), pypto.DT_FP32, valid_shape=valid)
        return pypto.cast(floats, dtype, pypto.CastMode.CAST_TRUNC)
    if value == 0:
        return -pypto.full(shape, 0.0, dtype, valid_shape=valid)
    infinite = pypto.full(shape, math.copysign(2.0**127, value), dtype, valid_shape=valid) * 2.0
    return infinite * 0.0 if math.isnan(value) else infinite


def copysign(magnitude: pypto.Tensor, sign: pypto.Tensor) -> pypto.Tensor:
    # On a board the instruction masks both operands in place, so it gets copies. The factor is one that
    # no formula is likely to share, since PyPTO merges equal operations.
    return pypto.copysign(pypto.abs(magnitude), sign * 1.0009765625)


def count(flags: pypto.Tensor, axis: int) -> pypto.Tensor:
    """The sum of int32 zeros and ones. Only float32 has a sum, and that is exact over one view."""
    total = pypto.sum(pypto.cast(flags, pypto.DT_FP32), axis, keepdim=True)
    return pypto.cast(total, pypto.DT_INT32, pypto.CastMode.CAST_TRUNC)


def add_counts(counts: pypto.Tensor, axis: int) -> pypto.Tensor:
    """The sum of the shares' counts. It may pass 2**24, so their low bytes are added apart from the rest."""
    exact = pypto.cast(counts, pypto.DT_FP32)
    high = pypto.floor(exact * 2.0**-8)
    highs = pypto.cast(pypto.sum(high, axis, keepdim=True), pypto.DT_INT32, pypto.CastMode.CAST_TRUNC)
    lows = pypto.sum(exact - high * 256.0, axis, keepdim=True)
    return highs * 256 + pypto.cast(lows, pypto.DT_INT32, pypto.CastMode.CAST_TRUNC)


def take(
    table: pypto.Tensor, dim: int, rows: pypto.Tensor, place: list[int], valid: list[Any]
) -> pypto.Tensor:
    """`index_select`, whose index has just the one or two dimensions, `place`, along which `rows` varies."""
    shape = list(rows.shape)
    if len(place) < len(shape):
        rows = pypto.reshape(rows, [shape[k] for k in place], valid_shape=[valid[k] for k in place])
        return pypto.index_select(table, dim, rows)
    # A table has two dimensions at least, so this result has three.
    tile = pypto.get_vec_tile_shapes()
    pypto.set_vec_tile_shapes(1, *tile)
    taken = pypto.reshape(pypto.index_select(table, dim, rows), shape, valid_shape=valid)
    pypto.set_vec_tile_shapes(*tile)
    return taken


def scan(
    combine: Any, value: pypto.Tensor, positions: pypto.Tensor, axis: int, valid: list[Any]
) -> pypto.Tensor:
    """The running `add`, `maximum` or `minimum`. `gather` stays within a tile, so tiles go one by one."""
    size, shape = pypto.get_vec_tile_shapes()[axis], list(value.shape)
    if shape[axis] <= size:
        return scan_tile(combine, value, positions, axis)
    pieces: list[pypto.Tensor] = []
    view, offsets, own = list(shape), [0] * len(shape), list(valid)
    for start in range(0, shape[axis], size):
        view[axis], offsets[axis], own[axis] = size, start, pypto.min(valid[axis] - start, size)
        local = pypto.view(positions, view, offsets, valid_shape=own) - start
        piece = scan_tile(combine, pypto.view(value, view, offsets, valid_shape=own), local, axis)
        if pieces:
            piece = combine(piece, pypto.gather(pieces[-1], axis, pypto.maximum(local, size - 1)))
        pieces.append(piece)
    while len(pieces) > 1:  # `concat` takes at most 128
        pieces = [pypto.concat(pieces[:128], axis), *pieces[128:]]
    return pypto.view(pieces[0], shape, [0] * len(shape), valid_shape=valid)


def scan_tile(combine: Any, value: pypto.Tensor, positions: pypto.Tensor, axis: int) -> pypto.Tensor:
    """Each element takes in the one 1, 2, 4 and so on before it. `pypto.cumsum` would transpose the tile."""
    for power in range((value.shape[axis] - 1).bit_length()):
        back = positions - 2**power
        earlier = pypto.gather(value, axis, pypto.maximum(back, 0))
        if combine is pypto.add and value.dtype == pypto.DT_FP32:
            earlier = pypto.where(pypto.ge(pypto.cast(back, pypto.DT_FP32), 0.0), earlier, 0.0)
        elif combine is pypto.add:
            earlier = earlier * pypto.minimum(pypto.maximum(back + 1, 0), 1)
        value = combine(value, earlier)
    return value


def matmul(a: pypto.Tensor, b: pypto.Tensor, a_trans: bool = False, b_trans: bool = False) -> pypto.Tensor:
    """An operand's tile takes 32 KiB, which is half of L0A or L0B, and the sums take half of L0C.

    L1 has twice the depth. So each buffer has room for the next tiles while the unit works on these.
    """
    depth = 256 // pypto.bytes_of(a.dtype)
    pypto.set_cube_tile_shapes([128, 128], [depth, 2 * depth], [128, 128])
    dtype = pypto.DT_INT32 if a.dtype == pypto.DT_INT8 else pypto.DT_FP32
    return pypto.matmul(a, b, dtype, a_trans=a_trans, b_trans=b_trans)
