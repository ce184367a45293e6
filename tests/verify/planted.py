"""Kernels for `opreg verify`, right and wrong."""

import ctypes
import os
import time

import torch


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
