"""How the last share of a row to finish adds up all their sums, which spares a launch. CUDA only.

No program waits for another, so they may run in any order. `box` has a sum for each share and row of a tile.
"""

import triton
import triton.language as tl

_COLLECTED_AT_ONCE = tl.constexpr(512)


@triton.jit
def post(value, box, share):
    rows = tl.arange(0, value.numel)
    tl.store(box + share * value.numel + rows, tl.reshape(value, rows.shape))


@triton.jit
def is_last(arrivals, n_shares):
    """True in one share, which then sees what all have posted. The launch before has set `arrivals` to 0."""
    tl.debug_barrier()  # one thread counts for all
    return tl.atomic_add(arrivals, 1, sem="acq_rel") == n_shares - 1


@triton.jit
def total(value, box, n_shares):
    """Of what the shares posted in place of this value, in an order that does not depend on which is last."""
    ROWS: tl.constexpr = value.numel
    SHARES: tl.constexpr = max(_COLLECTED_AT_ONCE // ROWS, 1)
    running = tl.zeros((SHARES, ROWS), value.dtype)
    for start in range(0, n_shares, SHARES):
        share = start + tl.arange(0, SHARES)[:, None]
        running += tl.load(
            box + share * ROWS + tl.arange(0, ROWS)[None, :], share < n_shares, 0, volatile=True
        )
    return tl.reshape(tl.sum(running, 0), value.shape)
