"""Check a call on torch tensors. Every route to a kernel does so here, so all refuse the same calls."""

import operator
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import torch

from opreg.runtime import dispatch

PLAIN_TYPES = frozenset([torch.Tensor, torch.nn.Parameter])
_INT64_END = 2**63


def are_plain(values: Sequence[Any]) -> bool:
    """Whether each tensor is just the values in its memory, and autograd has no interest in it."""
    for value in values:
        if isinstance(value, torch.Tensor) and (
            type(value) not in PLAIN_TYPES
            or (value.requires_grad and torch.is_grad_enabled())
            or value.is_neg()  # as `z.conj().imag` is: its memory has the opposite sign
            or (not value.data_ptr() and (value.is_meta or value.numel()))
        ):
            return False
    return True


def without_neg_views(signature: dispatch.Signature, inputs: Sequence[Any]) -> list[Any]:
    for source in signature.updated.values():
        if inputs[source].is_neg():
            name = signature.inputs[source].name
            raise ValueError(f"{signature.name}: {name} is updated in place, so it cannot be a neg view")
    return [x.resolve_neg() if isinstance(x, torch.Tensor) and x.is_neg() else x for x in inputs]


def outputs_of(signature: dispatch.Signature, out: Any) -> tuple[Any, ...]:
    """`out` as one entry for each output: a tensor, or None for one to allocate."""
    outputs = tuple(out) if isinstance(out, (tuple, list)) else (out,)
    if len(outputs) != len(signature.outputs):
        raise ValueError(f"{signature.name}: out has {len(outputs)} tensors, not {len(signature.outputs)}")
    for output in outputs:
        if output is not None and not isinstance(output, torch.Tensor):
            raise TypeError(f"{signature.name}: out must hold tensors, not {type(output).__name__}")
    return outputs


def as_returned(results: Sequence[Any]) -> Any:
    """One result comes bare, several as a tuple, and none as None."""
    if len(results) > 1:
        return tuple(results)
    return results[0] if results else None


def several(returned: Any) -> tuple[Any, ...]:
    """The reverse of `as_returned`."""
    if returned is None:
        return ()
    return tuple(returned) if isinstance(returned, (tuple, list)) else (returned,)


def with_updated(signature: dispatch.Signature, inputs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """An entry for each output, as from `outputs_of`. One that updates an input is that input."""
    outputs = list(given) or [None] * len(signature.outputs)
    # PyTorch 2.7's compiler cannot follow a named tuple's property, such as `signature.updated`.
    for position, output in enumerate(signature.outputs):
        if not output.updates:
            continue
        name, target = output.updates, outputs[position]
        tensor = inputs[[operand.name for operand in signature.inputs].index(name)]
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{signature.name}: {name} is updated in place, so it must be a tensor")
        if target is not None and target is not tensor:
            raise ValueError(
                f"{signature.name}: output {output.name} is {name} itself; pass None for it in out"
            )
        outputs[position] = tensor
    return outputs


def plain_arguments(
    signature: dispatch.Signature, inputs: Sequence[Any], attrs: Sequence[Any]
) -> tuple[list[Any], list[Any]]:
    """The same inputs and attributes, in the few types that PyTorch's dispatcher can carry."""
    if not any(isinstance(value, torch.Tensor) for value in inputs):
        raise TypeError(f"{signature.name}: at least one input must be a tensor")
    # PyTorch 2.7's compiler crashes on a graph break within `zip(strict=True)`.
    plain_inputs = [
        value
        if isinstance(value, torch.Tensor)
        else _plain_number(signature, signature.inputs[k].name, value, "a torch tensor or a number")
        for k, value in enumerate(inputs)
    ]
    plain_attrs = [_plain_attribute(signature, signature.attrs[k], value) for k, value in enumerate(attrs)]
    return plain_inputs, plain_attrs


def _plain_number(signature: dispatch.Signature, name: str, value: Any, expected: str) -> Any:
    if value is None or isinstance(value, (float, torch.SymInt, torch.SymFloat)):
        return value
    if isinstance(value, (int, Integral)) and -_INT64_END <= int(value) < _INT64_END:
        return int(value)  # a bool too, which TorchScript does not take for a Scalar
    if isinstance(value, Real):
        return float(value)
    raise TypeError(f"{signature.name}: {name} must be {expected}, not {type(value).__name__}")


def _plain_attribute(signature: dispatch.Signature, attribute: dispatch.Attribute, value: Any) -> Any:
    if attribute.type == "dtype":
        return f"{value.__name__}" if isinstance(value, type) else str(value)
    if attribute.type == "word":
        return str(value)
    if attribute.type != "axis":
        return _plain_number(signature, attribute.name, value, "a number")
    if value is None:
        return None
    axes = value if isinstance(value, (tuple, list)) else [value]
    try:
        return [operator.index(axis) for axis in axes]
    except TypeError:
        raise TypeError(
            f"{signature.name}: {attribute.name} must be an integer, a tuple of them, or None"
        ) from None


def device_of(signature: dispatch.Signature, values: Sequence[Any]) -> Any:
    devices = {value.device for value in values if isinstance(value, torch.Tensor)}
    if len(devices) > 1:
        found = " and ".join(sorted(map(str, devices)))
        raise ValueError(f"{signature.name}: the tensors must be on one device, but are on {found}")
    return devices.pop()


def view_of(value: Any) -> Any:
    """A tensor's layout. Anything else stays as it is."""
    if not isinstance(value, torch.Tensor):
        return value
    return dispatch.View(str(value.dtype).removeprefix("torch."), tuple(value.shape), value.stride())


def bind(
    signature: dispatch.Signature, inputs: Sequence[Any], attrs: Sequence[Any], outputs: Sequence[Any] = ()
) -> dispatch.Plan:
    """Plan a call on views and plain arguments. Outputs that are None or left out get a layout."""
    named = {}
    for attribute, value in zip(signature.attrs, attrs, strict=True):
        is_one_axis = isinstance(value, list) and len(value) == 1  # a schema turns `dim=1` into [1]
        named[attribute.name] = value[0] if is_one_axis else value
    return dispatch.bind(signature, inputs, named, outputs or None)


def bind_traced(signature: dispatch.Signature, inputs: Sequence[Any], attrs: Sequence[Any]) -> dispatch.Plan:
    """Plan a call on tensors whose sizes may be symbols."""
    # No shape depends on an input's value, so a symbolic one can stay so, and is checked when the op runs.
    views = [0 if isinstance(v, torch.SymInt | torch.SymFloat) else view_of(v) for v in inputs]
    return bind(signature, views, [_specialised(value) for value in attrs])


def _specialised(value: Any) -> Any:
    """A symbolic number's present value. The compiler traces again for another."""
    if isinstance(value, torch.SymInt):
        return int(value)
    if isinstance(value, torch.SymFloat):
        return float(value)
    if isinstance(value, torch.SymBool):
        return bool(value)
    return value
