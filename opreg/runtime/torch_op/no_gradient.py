"""Asking for a gradient that does not exist is an error, and never a silent zero."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch


def refuse_gradient(written: Iterable[Any], sources: Sequence[Any], message: str) -> None:
    """From now on, a backward through one of `written` raises. A leaf that requires grad raises at once."""
    for tensor in written:
        if tensor.is_floating_point():
            _Refusal.apply(tensor, message, *[source for source in sources if source is not tensor])


def raising_gradient(incoming: Sequence[Any], message: str, shape: Sequence[int], dtype: Any) -> Any:
    """The compiler traces the backward of any call on a Parameter, so the error waits in an op."""
    return torch.ops.opreg._raise_in_backward(incoming, message, shape, dtype)


def requiring_grad(values: Iterable[Any]) -> list[Any]:
    """Those that autograd follows here and now."""
    if not torch.is_grad_enabled():
        return []
    return [value for value in values if isinstance(value, torch.Tensor) and value.requires_grad]


class _Refusal(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, written: Any, message: str, *sources: Any) -> Any:
        ctx.message = message
        ctx.layouts = [(written.shape, written.dtype), None, *[(s.shape, s.dtype) for s in sources]]
        ctx.mark_dirty(written)
        return written

    @staticmethod
    def backward(ctx: Any, incoming: Any) -> tuple[Any, ...]:
        return tuple(
            raising_gradient([incoming], ctx.message, *layout) if is_needed else None
            for layout, is_needed in zip(ctx.layouts, ctx.needs_input_grad, strict=True)
        )


def _raise(incoming: Sequence[Any], message: str, shape: Sequence[int], dtype: Any) -> Any:
    raise RuntimeError(message)


# All packages share this op.
if not hasattr(torch.ops.opreg, "_raise_in_backward"):
    torch.library.custom_op(
        "opreg::_raise_in_backward",
        _raise,
        mutates_args=(),
        schema="(Tensor[] incoming, str message, SymInt[] shape, ScalarType dtype) -> Tensor",
    ).register_fake(lambda incoming, message, shape, dtype: incoming[0].new_empty(shape, dtype=dtype))
