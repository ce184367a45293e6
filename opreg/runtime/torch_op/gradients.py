"""An op has no gradient. Asking for one, in any way, is an error and never a silent zero."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opreg.runtime import dispatch

from .checks import several


def autograd_kernel(signature: dispatch.Signature, op: Any, keyset: Any, *args: Any) -> Any:
    """What `op` does at the dispatcher's Autograd key."""
    name = signature.name
    if forward_ad._current_level >= 0:
        _refuse_tangents(name, args)
    sources = [value for value in args if isinstance(value, torch.Tensor) and value.requires_grad]
    if not (sources and torch.is_grad_enabled()):
        return _below_autograd(op, keyset, *args)
    if torch._C._are_functorch_transforms_active():  # as under `torch.func.grad`
        raise _error(name)
    # First, so that a leaf which may not be changed is refused before it is.
    _mark_without_gradient(name, [args[source] for source in signature.updated.values()], sources)
    results = _below_autograd(op, keyset, *args)
    _mark_without_gradient(name, several(results), sources)
    return results


def _mark_without_gradient(name: str, written: Sequence[Any], sources: Sequence[Any]) -> None:
    for tensor in written:
        if tensor.is_floating_point():
            _NoGradient.apply(tensor, name, *[source for source in sources if source is not tensor])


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
    def forward(ctx: Any, written: Any, name: str, *sources: Any) -> Any:
        ctx.op_name = name
        ctx.layouts = [(written.shape, written.dtype), None, *[(s.shape, s.dtype) for s in sources]]
        ctx.mark_dirty(written)
        return written

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
        return tuple(
            torch.ops.opreg._no_gradient([gradient], ctx.op_name, *layout) if is_needed else None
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
