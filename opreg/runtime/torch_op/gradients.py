"""An op has no gradient. Asking for one, in any way, is an error and never a silent zero."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad


def autograd_kernel(name: str, op: Any, keyset: Any, *args: Any) -> Any:
    """What `op` does at the dispatcher's Autograd key."""
    if forward_ad._current_level >= 0:
        _refuse_tangents(name, args)
    forward = partial(_below_autograd, op, keyset)
    requires_grad = any(isinstance(value, torch.Tensor) and value.requires_grad for value in args)
    if not (requires_grad and torch.is_grad_enabled()):
        return forward(*args)
    if torch._C._are_functorch_transforms_active():  # as under `torch.func.grad`
        raise _error(name)
    return _NoGradient.apply(name, forward, *args)


def _refuse_tangents(name: str, inputs: Sequence[Any]) -> None:
    for value in inputs:
        if isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None:
            raise _error(name)


def _error(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name} has no gradient. Call it under torch.no_grad(), detach its inputs, "
        "or wrap it in a torch.autograd.Function that has a backward."
    )


def _below_autograd(op: Any, keyset: Any, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keyset & torch._C._after_autograd_keyset, *args)


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """The compiler traces the backward of any call on a Parameter, so the error waits in an op."""

    @staticmethod
    def forward(ctx: Any, name: str, forward: Callable[..., Any], *args: Any) -> Any:
        ctx.op_name = name
        ctx.layouts = [
            (v.shape, v.dtype) if isinstance(v, torch.Tensor) else None for v in (name, forward, *args)
        ]
        return forward(*args)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        given = [gradient for gradient in gradients if gradient is not None]
        return tuple(
            torch.ops.opreg._no_gradient(given, ctx.op_name, *layout) if is_needed else None
            for layout, is_needed in zip(ctx.layouts, ctx.needs_input_grad, strict=True)
        )


def _no_gradient(gradients: Sequence[Any], name: str, shape: Sequence[int], dtype: Any) -> Any:
    raise _error(name)


# All packages share this op.
if not hasattr(torch.ops.opreg, "_no_gradient"):
    torch.library.custom_op(
        "opreg::_no_gradient",
        _no_gradient,
        mutates_args=(),
        schema="(Tensor[] gradients, str name, SymInt[] shape, ScalarType dtype) -> Tensor",
    ).register_fake(lambda gradients, name, shape, dtype: gradients[0].new_empty(shape, dtype=dtype))
