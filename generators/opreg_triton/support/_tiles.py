"""What all kernels share: find a tile, load and store it, and reduce its rows.

A kernel sees four axes with indices i0 to i3. A tile has ROWS along axis 2 and COLS along axis 3, which is
the reduced one if there is any. Each operand comes with its four strides, s0 to s3.

Triton compiles an argument that is None or 1 into the kernel. So a stride of None (the operand is
broadcast) or of 1 costs nothing, and neither does a `span` or `parts` that is not needed.
"""

import triton
import triton.language as tl

from . import _functions as fn
from ._machine import FOR_CUDA, INTERPRETED, SCHEDULE

SKIPS_TILES = tl.constexpr(SCHEDULE == "cuda")
COMPILES_FOR_ASCEND = tl.constexpr(not (FOR_CUDA or INTERPRETED))

# Arguments whose values must not set off a new compilation.
COUNTS = ("count", "span", "parts", "slots", "n1")

# Finding a tile


@triton.jit
def block(count, span, INDEX: tl.constexpr):
    """This program's share of `count` tiles: a block of `span`, or else just one."""
    first = tl.program_id(0).to(INDEX)
    if span is None:
        last = first + 1
    else:
        first *= span
        last = tl.minimum(first + span, count)
    return first, last


@triton.jit
def rows(tile, parts, n1, n2, ROWS: tl.constexpr, AXIS: tl.constexpr):
    """A tile's place on axes 0 to 2, and which of the `parts` of those rows it is."""
    part = tile * 0
    if parts is not None:
        part = tile % parts
        tile //= parts
    i0 = tile * 0
    i1 = tile * 0
    if n1 is not None:
        per_matrix = tl.cdiv(n2, ROWS)
        i0 = tile // per_matrix // n1
        i1 = tile // per_matrix % n1
        tile %= per_matrix
    i2 = tl.expand_dims(tile * ROWS + tl.arange(0, ROWS), AXIS)
    return i0, i1, i2, i2 < n2, part


@triton.jit
def columns(start, n3, COLS: tl.constexpr, AXIS: tl.constexpr):
    """AXIS says which of the tile's two axes they lie along. The last should be the dense one."""
    lane = tl.arange(0, COLS)
    is_inside = lane < tl.minimum(n3 - start, COLS).to(tl.int32)  # Ascend compares int64 one at a time
    return tl.expand_dims(start + lane, 1 - AXIS), tl.expand_dims(is_inside, 1 - AXIS)


@triton.jit
def stretch(part, length, n3):
    """The columns that one part of a row covers."""
    begin = part
    end = n3
    if length is not None:
        begin = part * length
        end = tl.minimum(begin + length, n3)
    return begin, end


@triton.jit
def locate(tile, size, parts, n1, n2, n3, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr = 1):
    """A tile's indices, and its masks along axes 2 and 3.

    Without ROWS the tile is flat: COLS of all `size` elements, whatever rows they fall in. Each index
    then runs on instead of wrapping, so a dense operand needs only i3. The strides make up for that.
    """
    if ROWS is None:
        i3 = tile * COLS + tl.arange(0, COLS)
        i2 = _quotient(i3, n3)
        i1 = _quotient(i2, n2)
        i0 = _quotient(i1, n1)
        in3 = i3 < size
        in2 = in3
    else:
        i0, i1, i2, in2, part = rows(tile, parts, n1, n2, ROWS, AXIS)
        i3, in3 = columns(part * COLS, n3, COLS, AXIS)
    return i0, i1, i2, i3, in2, in3


@triton.jit
def _quotient(index, extent):
    if extent is not None:
        divisor = extent
        if index.dtype == tl.int32:  # unsigned division takes fewer instructions
            index = (index.to(tl.uint32) // divisor.to(tl.uint32)).to(tl.int32)
        else:
            index //= divisor
    return index


# Loads and stores


@triton.jit
def offset(origin, s0, s1, s2, s3, i0, i1, i2, i3):
    if s0 is not None:
        origin += i0 * s0
    if s1 is not None:
        origin += i1 * s1
    if s2 is not None:
        origin += i2 * s2
    if s3 is not None:
        origin += i3 * s3
    return origin


@triton.jit
def index(origin, s0, s1, s2, s3, i0, i1, i2, i3):
    return offset(i0 * 0 + origin, s0, s1, s2, s3, i0, i1, i2, i3).to(tl.int32)


@triton.jit
def widen(value, DTYPE: tl.constexpr):
    """A value of DTYPE as kernels compute with it: floats as float32, and narrow integers as int32."""
    if tl.full((), 0, DTYPE).dtype.is_floating():
        value = value.to(tl.float32)
    elif DTYPE == tl.int1 or DTYPE == tl.int64:
        value = value.to(DTYPE)
    else:
        value = value.to(tl.int32)
    return value


@triton.jit
def load(
    source, s0, s1, s2, s3,
    i0, i1, i2, i3, in2, in3, DTYPE: tl.constexpr, EVICT: tl.constexpr = False, region=None,
):  # fmt: skip
    """Reads only along the axes on which the operand varies. A plain number may stand for a pointer.

    Values outside `region` go unused. CUDA skips whole tiles of them; a finer mask would narrow its loads.
    """
    if SKIPS_TILES and region is not None:
        is_needed = tl.max((region & in3).to(tl.int32)) > 0
        in2 &= is_needed
        in3 &= is_needed
    value = source
    if value.dtype.is_ptr():
        at = value + offset(0, s0, s1, s2, s3, i0, i1, i2, i3)
        if len(at.shape) == 0:
            value = tl.load(at)
        elif s2 is None:
            value = tl.load(at, in3)
        elif s3 is None:
            value = tl.load(at, in2)
        else:
            value = tl.load(at, in2 & in3, eviction_policy="evict_first" if EVICT else "")
    return widen(value, DTYPE)


@triton.jit
def wrap(value, DTYPE: tl.constexpr):
    """An int32 brought into the range of a narrower DTYPE, by dropping its high bits."""
    value = value.to(tl.int32)
    if DTYPE == tl.uint8:
        value &= 255
    elif DTYPE == tl.int8:
        value = ((value + 128) & 255) - 128
    else:
        value = ((value + 32768) & 65535) - 32768
    return value


@triton.jit
def narrow(value, DTYPE: tl.constexpr):
    """The 910B's wrapping cast pads a tile's axes to 32 and overflows the buffer, so this one saturates."""
    if COMPILES_FOR_ASCEND and (DTYPE == tl.int16 or (DTYPE == tl.int8 or DTYPE == tl.uint8)):
        value = value.to(tl.int32) if value.dtype.is_floating() else wrap(value, DTYPE)
        value = tl.cast(value, DTYPE, overflow_mode="saturate")
    elif DTYPE == tl.bfloat16 and value.dtype.is_int():
        value = value.to(tl.float32) + 0.0  # PyTorch rounds twice, and Triton would merge the two casts
    else:
        value = widen(value, DTYPE)
    return value


@triton.jit
def store(target, s0, s1, s2, s3, i0, i1, i2, i3, mask, value):
    """Rounds or wraps to the target's dtype. An empty tensor has no pointer."""
    if target.dtype.is_ptr():
        at = target + offset(0, s0, s1, s2, s3, i0, i1, i2, i3)
        tl.store(at, narrow(value, target.dtype.element_ty), mask)


# Reductions. KIND is "sum", "amax" or "amin".


@triton.jit
def _identity(KIND: tl.constexpr, like):
    if KIND == "sum":
        value = tl.full((), 0, like.dtype)
    elif like.dtype.is_floating():
        value = tl.full((), float("inf") if KIND == "amin" else float("-inf"), tl.float32)
    elif like.dtype.is_int64():
        value = tl.full((), 2**63 - 1 if KIND == "amin" else -(2**63), tl.int64)
    else:
        value = tl.full((), 2**31 - 1 if KIND == "amin" else -(2**31), tl.int32)
    return value


@triton.jit
def _across(KIND: tl.constexpr, lanes, AXIS: tl.constexpr):
    """Not tl.max or tl.min, which drop NaN."""
    if KIND == "sum":
        value = tl.sum(lanes, AXIS, keep_dims=True)
    elif KIND == "amax":
        value = tl.reduce(lanes, AXIS, fn.maximum, keep_dims=True)
    else:
        value = tl.reduce(lanes, AXIS, fn.minimum, keep_dims=True)
    return value


@triton.jit
def reduce(KIND: tl.constexpr, value, in3, DTYPE: tl.constexpr, AXIS: tl.constexpr):
    """Reduce rows that one tile holds. Padding never reaches the result."""
    value = widen(value, DTYPE)
    return _across(KIND, tl.where(in3, value, _identity(KIND, value)), AXIS)


@triton.jit
def share(KIND: tl.constexpr, value, mail, parts, NUMBER: tl.constexpr):
    """Combine the results of the programs that hold one long row between them. CUDA only.

    Each posts its result, counts itself in, and waits for the rest. They are neighbours in the grid and
    fewer than the GPU has multiprocessors, and programs start in order, so all of them are running.
    """
    if mail is not None:
        box = mail + (NUMBER * tl.num_programs(0) + tl.program_id(0)) // parts * (parts + 1)
        posts = box.to(tl.pointer_type(value.dtype))
        tl.store(posts + tl.program_id(0) % parts, tl.sum(value))  # the sum of one, as a scalar
        tl.debug_barrier()
        arrived = tl.atomic_add(box + parts, 1) + 1
        while arrived < parts:
            arrived = tl.atomic_add(box + parts, 0, sem="acquire")
        part = tl.arange(0, 128)
        posted = tl.load(posts + part, part < parts, volatile=True)
        value = tl.sum(reduce(KIND, posted, part < parts, value.dtype, 0))
    return value


@triton.jit
def start(
    KIND: tl.constexpr, DTYPE: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr, AXIS: tl.constexpr
):
    """A tile of accumulators for rows that are read a chunk at a time."""
    lanes = widen(tl.zeros((ROWS if AXIS == 1 else COLS, COLS if AXIS == 1 else ROWS), tl.int32), DTYPE)
    return tl.broadcast_to(_identity(KIND, lanes), lanes.shape)


@triton.jit
def fold(KIND: tl.constexpr, lanes, value, in3):
    value = tl.where(in3, value.to(lanes.dtype), _identity(KIND, lanes))
    if KIND == "sum":
        lanes += value
    elif KIND == "amax":
        lanes = fn.maximum(lanes, value)
    else:
        lanes = fn.minimum(lanes, value)
    return lanes


@triton.jit
def finish(
    KIND: tl.constexpr, lanes, AXIS: tl.constexpr, HAS_RUN: tl.constexpr,
    partials, s0, s1, s2, s3,
    i0, i1, i2, in2, part, slots,
):  # fmt: skip
    """Reduce the accumulators.

    Where programs share a row, each pass is a launch of its own. That launch leaves one of `slots`
    partial results for each program, and later launches combine them in a fixed order.
    """
    if partials is None:
        value = _across(KIND, lanes, AXIS)
    elif HAS_RUN:
        value = _across(KIND, lanes, AXIS)
        store(partials, s0, s1, s2, s3, i0, i1, i2, part, in2, value)
    else:
        for first in range(0, slots, lanes.shape[AXIS]):
            slot, is_slot = columns(i0 * 0 + first, slots, lanes.shape[AXIS], AXIS)
            found = load(partials, s0, s1, s2, s3, i0, i1, i2, slot, in2, is_slot, lanes.dtype)
            lanes = fold(KIND, lanes, found, is_slot)
        value = _across(KIND, lanes, AXIS)
    return value
