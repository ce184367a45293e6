"""FlagGems' kernels under the specs' signatures."""

import flag_gems


def softmax(x, dim):
    return flag_gems.softmax(x, dim)


def rms_norm(x, weight, eps):
    return flag_gems.rms_norm(x, x.shape[-1:], weight, eps)


def swiglu(gate, up):
    return flag_gems.silu_and_mul(gate, up)
