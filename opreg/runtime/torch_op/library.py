"""Define an op in PyTorch's dispatcher, with all that tracing, `vmap` and autograd ask of one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._library.custom_ops import get_library_allowing_overwrite

from opreg.runtime import dispatch

from . import checks
from .checks import as_returned, several
from .gradients import autograd_kernel

Run = Callable[[Sequence[Any], Sequence[Any]], Any]  # from inputs and attributes to outputs
Split = Callable[[Sequence[Any]], tuple[list[Any], list[Any]]]  # from a schema's arguments to those two


def define(
    namespace: str,
    name: str,
    parameters: Sequence[str],
    signature: dispatch.Signature,
    split: Split,
    run: Run,
) -> Any:
    """Returns the op, which replaces an earlier one of the same name.

    Its parameters start with the inputs. It returns only the new outputs, because the compiler cannot trace
    a custom op that returns an input.
    """
    library = get_library_allowing_overwrite(namespace, name)
    results = ", ".join("Tensor" for output in signature.outputs if not output.updates)
    library.define(f"{name}({', '.join(parameters)}) -> ({results})", tags=[torch.Tag.pt2_compliant_tag])
    op = getattr(getattr(torch.ops, namespace), name).default

    def real(*args: Any) -> Any:
        return run(*split([v.resolve_neg() if isinstance(v, torch.Tensor) else v for v in args]))

    def real_in_place(*args: Any) -> Any:
        for source in signature.updated.values():
            if args[source].is_neg():
                raise ValueError(f"{signature.name}: a neg view cannot be updated in place")
        results = zip(signature.outputs, several(real(*args)), strict=True)
        return as_returned([result for output, result in results if not output.updates])

    def fake(*args: Any) -> Any:
        return _empty_outputs(signature, *split(args))

    def autograd(keyset: Any, *args: Any) -> Any:
        return autograd_kernel(signature, op, keyset, *args)

    def batched(info: Any, dims: Sequence[Any], *args: Any) -> Any:
        for source in signature.updated.values():
            if dims[source] is None:
                updated = signature.inputs[source].name
                raise ValueError(f"{signature.name}: {updated} is updated in place, so vmap must map over it")
        return _each_sample(op, info.batch_size, dims, args)

    kernel = real_in_place if signature.updated else real
    library.impl(name, torch._disable_dynamo(kernel), "CompositeExplicitAutograd")
    library.impl(name, torch._disable_dynamo(autograd), "Autograd", with_keyset=True)
    # PyTorch would resolve a neg view with a `clone`, which Inductor compiles to a copy of its memory.
    library.impl(name, torch.library.fallthrough_kernel, "Negative")
    torch.library.register_fake(op, fake, lib=library)
    torch.library.register_vmap(op, batched, lib=library)
    return op


def tensor_type(signature: dispatch.Signature, position: int) -> str:
    """How a schema declares an input that is a tensor."""
    return f"Tensor(a{position}!)" if position in signature.updated.values() else "Tensor"


def _empty_outputs(signature: dispatch.Signature, inputs: Sequence[Any], attrs: Sequence[Any]) -> Any:
    device = checks.device_of(signature, inputs)
    # No shape depends on an input's value, so a symbolic one can stay so, and is checked when the op runs.
    views = [0 if isinstance(v, torch.SymInt | torch.SymFloat) else checks.view_of(v) for v in inputs]
    plan = checks.bind(signature, views, [_specialised(value) for value in attrs])
    outputs = [
        torch.empty_strided(view.shape, view.strides, dtype=getattr(torch, view.dtype), device=device)
        for view in (plan.tensors[output.name] for output in signature.outputs if not output.updates)
    ]
    return as_returned(outputs)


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
    if results[0] is None:
        return None, None
    if isinstance(results[0], torch.Tensor):
        return torch.stack(results)[:count], 0
    stacked = tuple(torch.stack(samples)[:count] for samples in zip(*results, strict=True))
    return stacked, (0,) * len(stacked)
