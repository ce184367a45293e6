"""Operators on single elements, and those that only move them."""

import math

import torch

from .kernels.adamw_update import adamw_update
from .kernels.addcdiv import addcdiv
from .kernels.copy import copy
from .kernels.euclid_steps import euclid_steps
from .kernels.gelu import gelu as gelu_erf
from .kernels.gelu_tanh import gelu_tanh
from .kernels.masked_scale import masked_scale as scale_by_mask
from .kernels.maximum import maximum as greater_of
from .kernels.mish import mish as mish_of
from .kernels.rotate_halves import rotate_halves
from .kernels.rotate_pairs import rotate_pairs
from .kernels.scaled_exp import scaled_exp
from .kernels.sigmoid import sigmoid as sigmoid_of
from .kernels.swiglu_along import swiglu_along

# Euclid's algorithm is slowest on Fibonacci numbers, and then takes under 1.5 steps for each bit.
_LAUNCHES_OF_EIGHT_STEPS = {torch.int16: 3, torch.int32: 6, torch.int64: 12}


def exp(x, base=-1.0, scale=1.0, shift=0.0):
    return scaled_exp(x, scale, shift, math.log(base) if base > 0 else 1.0)


def foreach_addcdiv_scalar(x1, x2, x3, scalar):
    return [addcdiv(*tensors, float(scalar)) for tensors in zip(x1, x2, x3, strict=True)]


def gelu(x, approximate="none"):
    return {"none": gelu_erf, "tanh": gelu_tanh}[approximate](x)


def masked_scale(x, mask, scale=1.0):
    return scale_by_mask(x, mask, float(scale))


def mish(x):
    return mish_of(x)


def sigmoid(x):
    return sigmoid_of(x)


def swi_glu(input, dim=-1):
    return swiglu_along(input, dim)


def maximum(x1, x2):
    return greater_of(x1, x2)


def gcd(x1, x2):
    for _ in range(_LAUNCHES_OF_EIGHT_STEPS[x1.dtype]):
        x1, x2 = euclid_steps(x1, x2)
    return x1


def apply_adam_w(var, grad, m, v, lr, beta1, beta2, weight_decay, epsilon=1e-8, step=1, maximize=False):
    shares = [share / (1 - beta**step) for beta in (beta1, beta2) for share in (beta, 1 - beta)]
    return adamw_update(var, grad, m, v, lr if maximize else -lr, *shares, weight_decay, epsilon)


def apply_rotary_pos_emb(query, key, cos, sin, layout=0, rotaryMode="half"):
    rotate = rotate_pairs if rotaryMode == "interleaved" else rotate_halves
    heads = -3 if layout == 1 else -2
    return tuple(rotate(x, cos.unsqueeze(heads), sin.unsqueeze(heads)) for x in (query, key))


def transpose(x, perm):
    return _copied(x.permute(perm))


def strided_slice(
    x, begin, end, strides, begin_mask=0, end_mask=0, ellipsis_mask=0, shrink_axis_mask=0, new_axis_mask=0
):
    """The masks have a bit for each entry of `begin`, as in TensorFlow."""
    subscripts = []
    for entry, (first, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << entry
        first, stop = None if begin_mask & bit else first, None if end_mask & bit else stop
        if new_axis_mask & bit:
            subscripts.append(None)
        elif ellipsis_mask & bit:
            subscripts.append(...)
        else:
            subscripts.append(first or 0 if shrink_axis_mask & bit else slice(first, stop, step))
    return _copied(x[tuple(subscripts)])


def _copied(view):
    return copy(view, out=view.new_empty(view.shape))
