"""Operands whose two parts alternate, as in `(H, 2)`.

Ascend gives each element of an access with gaps a block of its own. So both parts move as one tile, of twice
the width, and one instruction separates or joins them.
"""

import triton
import triton.language as tl

from ._tiles import cast_for


@triton.jit
def locate(tile, size, n_columns, in_rows, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The wide tile's offsets along its columns, and its two masks as from `tiles.locate`."""
    if ROWS is None:
        offsets = tile * (2 * COLUMNS) + tl.arange(0, 2 * COLUMNS)
        in_columns = offsets < 2 * tl.cast(size, offsets.dtype)
        in_wide_rows = in_columns
    else:
        offsets = tile % tl.cdiv(n_columns, COLUMNS) * (2 * COLUMNS) + tl.arange(0, 2 * COLUMNS)[None, :]
        in_columns = offsets < 2 * tl.cast(n_columns, offsets.dtype)
        in_wide_rows = in_rows
    return offsets, in_wide_rows, in_columns


@triton.jit
def split(both, ON_950: tl.constexpr):
    if len(both.shape) == 1:
        even, odd = tl.split(tl.reshape(both, (both.shape[0] // 2, 2)))
    elif ON_950:  # its compiler crashes on a split of several rows
        at = 2 * tl.arange(0, both.shape[1] // 2)[None, :]
        at = tl.broadcast_to(at, (both.shape[0], both.shape[1] // 2))
        even, odd = tl.gather(both, at, 1), tl.gather(both, at + 1, 1)
    else:
        even, odd = tl.split(tl.reshape(both, (both.shape[0], both.shape[1] // 2, 2)))
    return even, odd


@triton.jit
def joined(target, even, odd, mask):
    """In the dtype that `target` points at. `mask` has the shape of a part's tile."""
    even = tl.broadcast_to(cast_for(target, even).to(target.dtype.element_ty), mask.shape)
    odd = tl.broadcast_to(cast_for(target, odd).to(target.dtype.element_ty), mask.shape)
    return tl.interleave(even, odd)
