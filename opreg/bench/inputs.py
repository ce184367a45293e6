"""Draw a workload's inputs on a device. Every draw gives the same values."""

from collections.abc import Mapping
from typing import Any

import torch

from opreg.bench.workloads import Input, Workload
from opreg.testing.values import drawn_range


def draw(workload: Workload, device: str) -> dict[str, Any]:
    torch.manual_seed(0)
    inputs: dict[str, Any] = {}
    for operand, given in zip(workload.op.signature.inputs, workload.inputs, strict=False):
        name = operand.name
        inputs[name] = _tensor(workload, name, given, device) if isinstance(given, Input) else given
        if name in workload.backward:
            inputs[name].requires_grad_()
    return inputs


def draw_gradients(workload: Workload, device: str) -> dict[str, Any]:
    """One for each float output."""
    torch.manual_seed(1)
    gradients = {}
    for output in workload.op.signature.outputs:
        dtype, shape, strides = workload.plan.tensors[output.name]
        tensor = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)
        if tensor.is_floating_point():
            # A loss gets 1, as in training.
            gradients[output.name] = tensor.normal_() if shape else tensor.fill_(1)
    return gradients


def widened(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """With floats in float32."""
    return {
        name: x.detach().float().requires_grad_(x.requires_grad) if _is_float(x) else x
        for name, x in tensors.items()
    }


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _tensor(workload: Workload, name: str, given: Input, device: str) -> Any:
    dtype, order = getattr(torch, given.dtype), list(given.order or range(len(given.shape)))
    shape = torch.Size(given.shape[axis] for axis in order)
    limits, declared = drawn_range(workload.op, workload.plan, name), workload.op.spec.inputs[name]
    if limits and dtype.is_floating_point:
        values = torch.empty(shape, device=device).uniform_(*limits)
    elif limits:
        low, high = map(int, limits)
        if dtype in (torch.int32, torch.int64):
            low = max(low, 0)  # a negative index is padding, which is less work
        if declared.unique:
            values = (low + torch.randperm(high - low, device=device)[: shape.numel()]).reshape(shape)
        else:
            values = torch.randint(low, high, shape, device=device)
    else:
        values = torch.randn(shape, device=device)
        if not dtype.is_floating_point:  # from 1 to 7, which suits a divisor and a shift too
            values = values > 0 if dtype == torch.bool else (2 * values + 4.5).clamp(1, 7)
    if declared.sorted:
        values = values.flatten().sort().values.reshape(shape)
    values = values.to(dtype).permute([order.index(axis) for axis in range(len(order))])
    if given.equal_halves:
        low_half, high_half = values.chunk(2, -1)
        high_half.copy_(low_half)
    return values
