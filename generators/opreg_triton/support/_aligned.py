"""Wide loads and stores of a dense row that may start anywhere, as those of odd length do. CUDA only.

The tile starts at the multiple of 8 elements at or before the row's `start`. Groups of 8 that lie wholly in
the row move at once, and the two at its ends an element at a time, so nothing outside the row is touched.
"""

import triton
import triton.language as tl


@triton.jit
def in_row(start, lane, extent):
    lead = _lead(start)
    return (lane >= lead) & (lane < lead + extent)


@triton.jit
def load(pointer, start, lane, extent, other=0):
    pointers, is_whole = pointer + start // 8 * 8 + lane, _in_whole_group(start, lane, extent)
    is_end = in_row(start, lane, extent) & ~is_whole
    groups = tl.load(pointers, is_whole, other)
    return tl.where(is_end, tl.load(pointers, is_end), groups)


@triton.jit
def store(pointer, start, lane, extent, value):
    pointers, is_whole = pointer + start // 8 * 8 + lane, _in_whole_group(start, lane, extent)
    tl.store(pointers, value, is_whole)
    tl.store(pointers, value, in_row(start, lane, extent) & ~is_whole)


@triton.jit
def _lead(start):
    """The lanes before the row."""
    return (start & 7).to(tl.int32)


@triton.jit
def _in_whole_group(start, lane, extent):
    lead = _lead(start)
    return (lane >= (lead + 7) // 8 * 8) & (lane < (lead + extent) // 8 * 8)
