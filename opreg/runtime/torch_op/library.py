"""Define an op in PyTorch's dispatcher, with all that tracing, `vmap` and autograd ask of one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from opreg.runtime import dispatch

from . import checks

Run = Callable[[Sequence[Any], Sequence[Any]], Any]  # from inputs and attributes to new outputs
Split = Callable[[Sequence[Any]], tuple[list[Any], list[Any]]]  # from a schema's arguments to those two


def define(
    qualified_name: str, parameters: Sequence[str], signature: dispatch.Signature, split: Split, run: Run
) -> None:
    """This replaces an earlier op of the same name."""
    schema = f"({', '.join(parameters)}) -> ({', '.join('Tensor' for _ in signature.outputs)})"

    def real(*args: Any) -> Any:
        return run(*split(args))

    def fake(*args: Any) -> Any:
        return _empty_outputs(signature, *split(args))

    def batched(info: Any, dims: Sequence[Any], *args: Any) -> Any:
        return _each_sample(op, info.batch_size, dims, args)

    op = torch.library.custom_op(qualified_name, real, mutates_args=(), schema=schema)
    op.register_fake(fake)
    op.register_vmap(batched)
    op.register_autograd(partial(_backward, signature.name), setup_context=_save_layouts)


def _empty_outputs(signature: dispatch.Signature, inputs: Sequence[Any], attrs: Sequence[Any]) -> Any:
    device = checks.device_of(signature, inputs)
    # No shape depends on an input's value, so a symbolic one can stay so, and is checked when the op runs.
    views = [0 if isinstance(v, torch.SymInt | torch.SymFloat) else checks.view_of(v) for v in inputs]
    plan = checks.bind(signature, views, [_specialised(value) for value in attrs])
    outputs = [
        torch.empty_strided(view.shape, view.strides, dtype=getattr(torch, view.dtype), device=device)
        for view in (plan.tensors[output.name] for output in signature.outputs)
    ]
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def _specialised(value: Any) -> Any:
    """A symbolic number's present value. The compiler traces again for another."""
    if isinstance(value, torch.SymInt):
        return int(value)
    if isinstance(value, torch.SymFloat):
        return float(value)
    if isinstance(value, torch.SymBool):
        return bool(value)
    return value


def _each_sample(op: Any, count: int, dims: Sequence[Any], args: Sequence[Any]) -> Any:
    """The rule for `vmap`. Axes and `...` would take in a batch axis, so each sample gets its own call."""

    def sample(value: Any, dim: Any, position: int) -> Any:
        if not isinstance(value, torch.Tensor) or dim is None:
            return value
        if count == 0:  # one sample of zeros gives the results' shapes
            return value.new_zeros(value.movedim(dim, 0).shape[1:])
        return value.select(dim, position)

    results = [
        op(*[sample(value, dim, position) for value, dim in zip(args, dims, strict=False)])
        for position in range(max(count, 1))
    ]
    if isinstance(results[0], torch.Tensor):
        return torch.stack(results)[:count], 0
    stacked = tuple(torch.stack(samples)[:count] for samples in zip(*results, strict=True))
    return stacked, (0,) * len(stacked)


# The compiler traces the backward of any call that has a Parameter, so the error has to wait until that runs.


def _save_layouts(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.layouts = [(v.shape, v.dtype) if isinstance(v, torch.Tensor) else None for v in inputs]


def _backward(name: str, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
    given = [gradient for gradient in gradients if gradient is not None]
    return tuple(
        torch.ops.opreg._no_gradient(given, name, *layout) if is_needed else None
        for layout, is_needed in zip(ctx.layouts, ctx.needs_input_grad, strict=False)
    )


def _no_gradient(gradients: Sequence[Any], name: str, shape: Sequence[int], dtype: Any) -> Any:
    raise checks.no_gradient(name)


# All packages share this op.
if not hasattr(torch.ops.opreg, "_no_gradient"):
    torch.library.custom_op(
        "opreg::_no_gradient",
        _no_gradient,
        mutates_args=(),
        schema="(Tensor[] gradients, str name, SymInt[] shape, ScalarType dtype) -> Tensor",
    ).register_fake(lambda gradients, name, shape, dtype: gradients[0].new_empty(shape, dtype=dtype))
