"""How the programs that hold one long row between them combine their results. CUDA only.

They wait for each other, so their kernel is launched cooperatively: CUDA then runs all its programs at once.
"""

import triton
import triton.language as tl

MOST_SHARES = tl.constexpr(128)
_POSTED = tl.constexpr(2**32)


@triton.jit
def exchange(value, box, share, n_shares, padding):
    """Post this share's 32-bit result in `box`, which starts as zeros, and return every share's.

    A result travels in one word with the flag that says it is there, so no fence is needed.
    """
    word = tl.sum(value.to(tl.uint32, bitcast=True)).to(tl.int64) | _POSTED  # the sum of one, as a scalar
    tl.atomic_xchg(box + share, word, sem="relaxed")
    shares = tl.arange(0, MOST_SHARES)
    is_share = shares < n_shares
    arrived = 0
    while arrived < n_shares:
        words = tl.load(box + shares, is_share, 0, volatile=True)
        arrived = tl.sum((words >> 32).to(tl.int32))
    # Threads that hold the same element may have read it at different times, so read once more.
    words = tl.load(box + shares, is_share, volatile=True)
    return tl.where(is_share, words.to(tl.uint32).to(value.dtype, bitcast=True), padding)
