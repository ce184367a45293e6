"""Make an op known to PyTorch as `torch.ops.opreg.NAME`, with a shape-only form for tracing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opreg.runtime import dispatch

_SCHEMA_TYPES = {"float": "float", "int": "int", "bool": "bool", "axis": "int[1]?", "dtype": "ScalarType"}
_DTYPES = {name: getattr(torch, name) for name in dispatch.ITEMSIZE}


def bind(
    signature: dispatch.Signature,
    inputs: Sequence[Any],
    attrs: Sequence[Any],
    outputs: Sequence[Any] | None = None,
) -> tuple[dispatch.Plan, Any]:
    """Check a call, and return its plan and its device."""
    for output in outputs or ():
        if not isinstance(output, torch.Tensor):
            raise TypeError(f"{signature.name}: out must hold tensors, not {type(output).__name__}")
    devices = {tensor.device for tensor in (*inputs, *(outputs or ())) if isinstance(tensor, torch.Tensor)}
    if len(devices) != 1:
        found = " and ".join(sorted(map(str, devices))) or "none"
        raise ValueError(f"{signature.name}: the tensors must be on one device, but are on {found}")
    views = [_view(value) if isinstance(value, torch.Tensor) else value for value in inputs]
    named = {attribute.name: value for attribute, value in zip(signature.attrs, attrs, strict=True)}
    return dispatch.bind(
        signature, views, named, None if outputs is None else [*map(_view, outputs)]
    ), devices.pop()


def _view(tensor: Any) -> dispatch.View:
    return dispatch.View(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.stride())


def no_gradient(signature: dispatch.Signature) -> RuntimeError:
    return RuntimeError(
        f"opreg.{signature.name} has no gradient. Call it under torch.no_grad(), detach its inputs, "
        "or wrap it in a torch.autograd.Function that has a backward."
    )


def refuse_tangents(signature: dispatch.Signature, inputs: Sequence[Any]) -> None:
    if any(isinstance(t, torch.Tensor) and forward_ad.unpack_dual(t).tangent is not None for t in inputs):
        raise no_gradient(signature)


def register(signature: dispatch.Signature, run: Callable[[Sequence[Any], Sequence[Any]], Any]) -> Any:
    """A later op of the same name replaces an earlier one."""
    count = len(signature.inputs)
    declared: list[dispatch.Operand | dispatch.Attribute] = [*signature.inputs, *signature.attrs]

    def split(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """PyTorch leaves out trailing defaults. It has none for a dtype or an infinity, so None stands in."""
        given = dict(zip((parameter.name for parameter in declared), args, strict=False)) | keywords
        attrs = [given.get(a.name, a.default) for a in signature.attrs]
        return tuple(given.get(operand.name) for operand in signature.inputs), tuple(
            a.default if value is None and a.type != "axis" else value
            for a, value in zip(signature.attrs, attrs, strict=True)
        )

    def real(*args: Any, **keywords: Any) -> Any:
        return run(*split(args, keywords))

    def shapes_only(*args: Any, **keywords: Any) -> Any:
        plan, device = bind(signature, *split(args, keywords))
        views = list(plan.tensors.values())[count:]
        outputs = [
            torch.empty_strided(v.shape, v.strides, dtype=_DTYPES[v.dtype], device=device) for v in views
        ]
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def backward(*_: Any) -> None:
        raise no_gradient(signature)

    op = torch.library.custom_op(f"opreg::{signature.name}", real, mutates_args=(), schema=_schema(signature))
    op.register_fake(shapes_only)
    op.register_autograd(backward)
    return getattr(torch.ops.opreg, signature.name).default


def call(
    op: Any, signature: dispatch.Signature, inputs: Sequence[Any], attrs: Sequence[Any], out: Any
) -> Any:
    """Call the registered op as one would the plain function. `torch.compile` traces this."""
    if out is not None:
        targets = out if isinstance(out, (tuple, list)) else [out]
        results = call(op, signature, inputs, attrs, None)
        for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
            if (target.shape, target.dtype) != (result.shape, result.dtype):
                raise ValueError(f"{signature.name}: out does not have the shape and dtype of the result")
            target.copy_(result)
        return tuple(targets) if len(targets) > 1 else targets[0]
    tensors = {
        o.dtype: t for o, t in zip(signature.inputs, inputs, strict=True) if isinstance(t, torch.Tensor)
    }
    first = next(iter(tensors.values()))
    args = [
        first.new_full((), value, dtype=_DTYPES.get(operand.dtype) or tensors[operand.dtype].dtype)
        if isinstance(value, (int, float))
        else value
        for operand, value in zip(signature.inputs, inputs, strict=True)
    ]
    values = [_DTYPES[v] if isinstance(v, str) else v for v in attrs]
    return op(*args, *values)


def _schema(signature: dispatch.Signature) -> str:
    parameters = [
        ("Tensor", o.name, None) if o.default is None else ("Tensor?", o.name, "None")
        for o in signature.inputs
    ]
    for attribute in signature.attrs:
        kind, default = _SCHEMA_TYPES.get(attribute.type, "Scalar"), attribute.default
        if attribute.required:
            parameters.append((kind, attribute.name, None))
        elif isinstance(default, str) or (isinstance(default, float) and not math.isfinite(default)):
            parameters.append((f"{kind}?", attribute.name, "None"))
        else:
            parameters.append(
                (kind, attribute.name, repr(list(default) if isinstance(default, tuple) else default))
            )
    # A default may not come before a parameter that has none.
    last_required = max(
        k for k, (_, _, default) in enumerate([("", "", None), *parameters]) if default is None
    )
    spelt = (
        f"{kind} {name}" + f"={default}" * (k >= last_required)
        for k, (kind, name, default) in enumerate(parameters)
    )
    return f"({', '.join(spelt)}) -> ({', '.join(['Tensor'] * len(signature.outputs))})"
