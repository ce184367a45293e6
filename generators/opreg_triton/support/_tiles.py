"""What kernels share: which tiles a program takes, where one lies, and operands that broadcast at run time.

Triton compiles an argument that is None or 1 into the kernel, so such a stride or extent costs nothing.
"""

import triton
import triton.language as tl

from ._functions import ties_to_even
from ._machine import FOR_CUDA, INTERPRETED, SCHEDULE

CUDA_SCHEDULE = tl.constexpr(SCHEDULE == "cuda")
COMPILES_FOR_CUDA = tl.constexpr(FOR_CUDA)
COMPILES_FOR_ASCEND = tl.constexpr(not (FOR_CUDA or INTERPRETED))
# For partial sums that two stages add up, and both then decide by. CUDA's compiler may add them in two
# orders, and one stage could skip a loop whose sums the next takes. In float64 the order does not show.
TOTAL = tl.float64 if SCHEDULE == "cuda" else tl.float32

if hasattr(tl.extra, "cann"):  # triton-ascend 3.2.1 moved `overflow_mode` and slices here
    from triton.language.extra.cann.extension import cast as ascend_cast
    from triton.language.extra.cann.extension import extract_slice
else:
    ascend_cast = tl.cast
    extract_slice = getattr(tl, "extract_slice", None)  # upstream's Triton has none, and keeps no row


@triton.jit
def own(n_tiles, INDEX: tl.constexpr):
    """This program's range of tiles: an even share on Ascend, and just one on CUDA."""
    first = tl.program_id(0).to(INDEX)
    if CUDA_SCHEDULE:
        last = first + 1
        if COMPILES_FOR_CUDA:  # to spare a division, its compiler must know that no sign is involved
            tl.assume(first.to(tl.uint64) < tl.cast(n_tiles, INDEX).to(tl.uint64))
            tl.assume(n_tiles > 0)
    else:
        each = tl.cdiv(n_tiles, tl.num_programs(0))
        first *= each
        last = tl.minimum(first + each, n_tiles)
    return first, last


@triton.jit
def locate(tile, size, n1, n2, n3, ROWS: tl.constexpr, COLUMNS: tl.constexpr, WRAPS: tl.constexpr = False):
    """A tile's index along each of four axes, and its masks along its rows and its columns.

    The tile lies on the last two axes, or on the two before them if `n3` is None. Without ROWS it is flat:
    COLUMNS of all `size` elements, whatever rows they fall in. Unless it WRAPS, its last index then runs on
    from row to row, so that a dense operand needs no other.
    """
    if ROWS is None:
        flat = tile * COLUMNS + tl.arange(0, COLUMNS)
        rest, i3 = _divide(flat, n3)
        rest, i2 = _divide(rest, n2)
        i0, i1 = _divide(rest, n1)
        if not WRAPS:
            i3 = flat
        in_columns = flat < size
        in_rows = in_columns
    elif n3 is None:
        i0, i1, i2, in_rows, in_columns = _in_matrix(tile, n1, n2, ROWS, COLUMNS)
        i3 = tile * 0
    else:
        matrix, i2, i3, in_rows, in_columns = _in_matrix(tile, n2, n3, ROWS, COLUMNS)
        i0, i1 = _divide(matrix, n1)
    return i0, i1, i2, i3, in_rows, in_columns


@triton.jit
def _in_matrix(tile, n_rows, n_columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row_tiles, column_tiles = tl.cdiv(n_rows, ROWS), tl.cdiv(n_columns, COLUMNS)
    row = tile // column_tiles % row_tiles * ROWS + tl.arange(0, ROWS)[:, None]
    column = tile % column_tiles * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return tile // column_tiles // row_tiles, row, column, row < n_rows, column < n_columns


@triton.jit
def _divide(index, extent):
    """The quotient and the remainder. An extent of None is one that the index cannot reach."""
    quotient = tl.full((), 0, index.dtype)
    if extent is not None:
        # triton-ascend has no `tl.tuple`, and looks up each attribute that a kernel names.
        IS_PREPARED: tl.constexpr = (
            isinstance(extent, getattr(tl, "tuple", ())) if COMPILES_FOR_CUDA else False
        )
        if IS_PREPARED:  # by `with_reciprocal`
            divisor, reciprocal, shift = extent
            high = tl.umulhi(index.to(tl.uint32), tl.cast(reciprocal, tl.uint32))
            quotient = (high >> (shift - 32)).to(tl.int32)
        elif len(index.shape) > 0 and index.dtype == tl.int32:  # unsigned division takes fewer instructions
            divisor = extent
            quotient = (index.to(tl.uint32) // divisor.to(tl.uint32)).to(tl.int32)
        else:
            divisor = extent
            quotient = index // divisor
        index -= quotient * divisor  # neighbours share a quotient, where % would divide for each
    return quotient, index


@triton.jit
def step(index, stride):
    """An axis's term in an offset. Without a stride it is a scalar, so the tile does not span that axis."""
    offset = 0
    IS_JOINED: tl.constexpr = isinstance(stride, getattr(tl, "tuple", ())) if COMPILES_FOR_CUDA else False
    if IS_JOINED:
        own_stride, jump, period = stride
        lap, _ = _divide(index.to(tl.int32), period)
        offset = index * own_stride + lap.to(index.dtype) * jump
    elif stride is not None:
        offset = index * stride
    return offset


@triton.jit
def load(source, at, in_rows, in_columns):
    """Reads only along the axes on which the offsets vary. A number may stand for the pointer."""
    value = source
    if value.dtype.is_ptr():
        if len(at.shape) == 0:
            value = tl.load(value + at)
        elif len(at.shape) == 1:
            value = tl.load(value + at, in_columns)
        elif at.shape[0] > 1 and at.shape[1] > 1:
            value = tl.load(value + at, in_rows & in_columns)
        elif at.shape[0] == in_rows.shape[0] and at.shape[1] == in_rows.shape[1]:
            value = tl.load(value + at, in_rows)
        else:
            value = tl.load(value + at, in_columns)
    return value


@triton.jit
def piece(row, start, LENGTH: tl.constexpr):
    """Of a row that is kept in the buffer, unless one number stands for all of it."""
    part = row
    if row.numel > 1:
        part = extract_slice(row, (0, start), (1, LENGTH), (1, 1))
    return part


@triton.jit
def folded(value, running, LENGTH: tl.constexpr, AXIS: tl.constexpr):
    """A tile's stretches along AXIS, each as long as `running`, added up."""
    ROWS: tl.constexpr = running.shape[1 - AXIS]
    STRETCH: tl.constexpr = running.shape[AXIS]
    if AXIS == 1:
        stretches = tl.reshape(tl.broadcast_to(value, (ROWS, LENGTH)), (ROWS, LENGTH // STRETCH, STRETCH))
    else:
        stretches = tl.reshape(tl.broadcast_to(value, (LENGTH, ROWS)), (LENGTH // STRETCH, STRETCH, ROWS))
    return tl.sum(stretches, AXIS)


@triton.jit
def if_needed(mask, is_used):
    """CUDA skips a tile of which no value is used. A finer mask would narrow its loads."""
    if CUDA_SCHEDULE:
        mask &= tl.max((is_used & mask).to(tl.int32)) > 0
    return mask


@triton.jit
def cast_for(target, value):
    """The value as PyTorch converts it to the dtype that `target` points at."""
    DTYPE: tl.constexpr = target.dtype.element_ty
    if DTYPE == tl.int16 or (DTYPE == tl.int8 or DTYPE == tl.uint8):
        value = _narrow(value, DTYPE)
    elif DTYPE == tl.bfloat16 and value.dtype.is_int():
        # PyTorch rounds twice, and Triton would merge the two casts.
        value = ties_to_even(value.to(tl.float32) + 0.0, DTYPE)
    elif target.dtype.element_ty.is_floating():
        value = ties_to_even(value.to(tl.float32), DTYPE)
    else:
        value = value.to(DTYPE)
    return value


@triton.jit
def _narrow(value, DTYPE: tl.constexpr):
    """The 910B's wrapping cast pads a tile's axes to 32 and overflows the UB, so wrap first and saturate."""
    whole = value.to(tl.int32)
    if COMPILES_FOR_ASCEND:
        if value.dtype.is_int():
            HALF: tl.constexpr = 0 if DTYPE == tl.uint8 else 128 if DTYPE == tl.int8 else 32768
            whole = ((whole + HALF) & (65535 if DTYPE == tl.int16 else 255)) - HALF
        if len(whole.shape) > 0:  # a scalar cannot be given a mode, and needs none
            whole = ascend_cast(whole, DTYPE, overflow_mode="saturate")
    return whole


@triton.jit
def lowest(DTYPE: tl.constexpr):
    return tl.full((), -(2**63) if DTYPE == tl.int64 else -(2**31), DTYPE)


@triton.jit
def highest(DTYPE: tl.constexpr):
    return tl.full((), 2**63 - 1 if DTYPE == tl.int64 else 2**31 - 1, DTYPE)
