"""Operators that reduce, scan or index along an axis."""

import math

from .kernels.add_norm_quantise import add_norm_quantise
from .kernels.argmax import argmax
from .kernels.cross_entropy import cross_entropy
from .kernels.cummin import cummin as running_minimum
from .kernels.engram import engram
from .kernels.extremes import extremes
from .kernels.gate_quantise import gate_quantise
from .kernels.group_norm import group_norm as normalise_groups
from .kernels.p_norm import p_norm
from .kernels.quantise_rows import quantise_rows
from .kernels.rms_norm import rms_norm as normalise_rows
from .kernels.segment_sum import segment_sum
from .kernels.sinkhorn_step import sinkhorn_step
from .kernels.softmax import softmax as softmax_along
from .kernels.take_along import take_along

_ORDERS = {0: "zero", 1: "one", 2: "two", math.inf: "highest", -math.inf: "lowest"}


def foreach_norm(x, scalar):
    return [p_norm(tensor, float(scalar), _ORDERS.get(float(scalar), "other")) for tensor in x]


def arg_max(input, dim, keepdim=False):
    return argmax(input, dim, keepdim)


def cross_entropy_loss(input, target, reduction="mean", ignore_index=-100):
    return cross_entropy(input, target, ignore_index=ignore_index, reduction=reduction)


def cummin(input, dim):
    return running_minimum(input, dim)


def top_k(x, k, dim, largest=True):
    return extremes(x, k, dim, largest)


def softmax(x, dim=-1):
    return softmax_along(x, dim)


def rms_norm(x, gamma, epsilon=1e-6):
    return normalise_rows(x, gamma, epsilon)


def group_norm(x, gamma, beta, num_groups, epsilon=1e-5):
    return normalise_groups(x, num_groups, gamma, beta, epsilon)


def dynamic_quant(x):
    return quantise_rows(x, 1e-12)


def add_rms_norm_dynamic_quant(x1, x2, gamma, epsilon=1e-6):
    return add_norm_quantise(x1, x2, gamma, epsilon)


def dequant_swiglu_quant(x, weight_scale=None, activation_scale=None, quant_scale=None, activate_left=False):
    weight_scale, quant_scale = (
        each if each is None else each.view(-1) for each in (weight_scale, quant_scale)
    )
    return gate_quantise(x, weight_scale, activation_scale, quant_scale, activate_left)


def gather(x, index, dim=0):
    """The index may be shorter than `x` along the other axes too."""
    covered = [slice(None if axis == dim % x.ndim else extent) for axis, extent in enumerate(index.shape)]
    return take_along(x[tuple(covered)], index, dim)


def unsorted_segment_sum(data, segment_ids, num_segments):
    return segment_sum(data, segment_ids, num_segments)


def mhc_sinkhorn(comb, iter_step=20, eps=1e-6):
    comb = sinkhorn_step(comb, eps, "first")
    for _ in range(iter_step - 1):
        comb = sinkhorn_step(comb, eps, "later")
    return comb


def engram_gate_fusion(
    keys,
    hidden_states,
    value,
    norm1_weight,
    norm2_weight,
    conv_norm_weight,
    conv_weight,
    conv_state=None,
    hc_mult=4,
    hidden_size=1024,
    kernel_size=4,
    dilation=3,
    norm_eps=1e-5,
):
    weights = norm1_weight, norm2_weight, conv_norm_weight, conv_weight
    memory = (kernel_size - 1) * dilation
    return engram(keys, hidden_states, value, *weights, conv_state, memory, dilation, norm_eps)
