"""Kernels for `opreg verify`, right and wrong."""

import ctypes
import os
import time

import torch

from opreg.errors import Unsupported


def relu(x):
    return torch.relu(x)


def relu_into(x, *, out):
    out.copy_(torch.relu(x))


def relu_without_tail(x):
    y = torch.empty_like(x, memory_format=torch.contiguous_format)
    whole = x.shape[-1] if x.shape[-1] <= 64 else x.shape[-1] // 64 * 64
    y[..., :whole] = torch.relu(x[..., :whole])
    return y


def relu_past_the_end(x):
    y = x.new_empty(x.shape).copy_(torch.relu(x))
    y.as_strided([y.numel() + 1], [1])[-1] = 0
    return y


def relu_in_place(x):
    return x.relu_()


def relu_ignoring_strides(x):
    return torch.relu(x.as_strided([x.numel()], [1])).reshape(x.shape)


def relu_with_accidents(x):
    match x.shape[-1]:
        case 2:
            ctypes.string_at(0)
        case 3:
            time.sleep(600)
        case 4:
            raise RuntimeError("no kernel for four columns")
        case 5:
            os._exit(0)
        case 6:
            return x.double()
    return torch.relu(x)


def rms_norm_in_half(x, weight, eps):
    normed = x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)
    return normed.to(x.dtype) * weight


def rms_norm_without_eps(x, weight=None, *, eps):
    return torch.nn.functional.rms_norm(x, x.shape[-1:], weight, 0.0)


def matmul(a, b):
    return (a.double() @ b.double()).to(a.dtype)


def matmul_without_last_term(a, b):
    return matmul(a[:, :-1], b[:-1])


def attention(query, key, value, is_causal):
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal)


def embedding(indices, weight):
    return weight[indices]


def embedding_without_last_row(indices, weight):
    return weight[indices.clamp(max=len(weight) - 2)]


def zeros(indices, weight):
    return weight.new_zeros(len(indices), weight.shape[1])


def softmax(x, dim=-1):
    return torch.softmax(x.double(), dim).to(x.dtype)


def softmax_of_last_for_any_negative(x, dim=-1):
    return softmax(x, max(dim, -1))


def softmax_with_another_default(x, dim=1):
    return softmax(x, dim if x.ndim > 1 else 0)


def clamp(x, min=None, max=None):
    return x.clone() if min is None and max is None else torch.clamp(x, min, max)


def clamp_without_a_lone_bound(x, min=None, max=None):
    return x.clone() if min is None or max is None else torch.clamp(x, min, max)


def leaky_relu(x, negative_slope):
    return torch.where(x > 0, x, x * negative_slope)


def leaky_relu_as_maximum(x, negative_slope):
    return torch.where((x > 0) != (negative_slope > 1), x, x * negative_slope)


def tril(x, diagonal):
    return torch.tril(x, diagonal)


def tril_of_near_diagonals(x, diagonal):
    return torch.tril(x, min(diagonal, 3))


def masked_softmax(x, mask):
    return softmax(x + mask)


def masked_softmax_without_infinities(x, mask):
    return softmax(x + mask.masked_fill(mask.isneginf(), 0))


def rms_norm_without_nan_weights(x, weight):
    x = x.double()
    return (x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 2**-23) * weight.nan_to_num()).float()


def log_softmax_in_double(x, dim):
    return x.double().log_softmax(dim).to(x.dtype)


def layer_norm_in_double(x, weight, bias, eps):
    centred = x.double() - x.double().mean(-1, keepdim=True)
    return (centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + eps) * weight + bias).to(x.dtype)


def mul(x, other):
    return (torch.as_tensor(x).float() * torch.as_tensor(other).float()).half()


def mul_by_a_rounded_number(x, other):
    return torch.as_tensor(x).half() * torch.as_tensor(other).half()


def sub_into(x, other, *, out):
    torch.sub(x, other, out=out)


def sub_in_two_steps(x, other, *, out):
    out.copy_(x).sub_(other)


def relu_with_a_gap(x):
    if x.shape[-1] == 2:
        raise Unsupported("the interpreter lacks sort")
    return torch.relu(x)


def store(cache, slots, key):
    cache[slots[slots >= 0].long()] = key[slots >= 0]


def store_into_a_copy(cache, slots, key):
    return cache.index_copy(0, slots[slots >= 0].long(), key[slots >= 0])


def store_that_clears_the_rest(cache, slots, key):
    store(cache.zero_(), slots, key)
    return cache


class Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, gain):
        ctx.gain = gain
        ctx.save_for_backward(x, weight)
        return (x.float() * weight.float() * gain).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        wide = grad.float() * ctx.gain
        return (wide * weight).to(x.dtype), (wide * x).reshape(-1, len(weight)).sum(0).to(x.dtype), None


def modulated(x, scale, gain):
    return x * gain * scale[:, None]


def modulated_with_gain_from_few_rows(x, scale, gain):
    gains = torch.where(torch.arange(x.shape[1])[:, None] < 16, gain, gain.detach())
    return x * gains * scale[:, None]


class ScaledWithoutLastRow(Scaled):
    @staticmethod
    def backward(ctx, grad):
        grad_x, grad_weight, _ = Scaled.backward(ctx, grad)
        result = torch.empty_like(grad_x)
        result[:-1] = grad_x[:-1]
        return result, grad_weight, None


class ScaledIgnoringStrides(Scaled):
    @staticmethod
    def backward(ctx, grad):
        return Scaled.backward(ctx, grad.as_strided(grad.shape, (grad.shape[1], 1)))


class ScaledInPlace(Scaled):
    @staticmethod
    def backward(ctx, grad):
        gradients = Scaled.backward(ctx, grad)
        grad.zero_()
        return gradients


def scaled_detached(x, weight, gain):
    return Scaled.apply(x, weight, gain).detach()


def group_norm(input, num_groups, weight=None, bias=None, eps=1e-5):
    wide = [x if x is None else x.double() for x in (weight, bias)]
    return torch.nn.functional.group_norm(input.double(), num_groups, *wide, eps).to(input.dtype)
