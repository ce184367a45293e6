"""Load a user's function, and call it as the judge's kernels are called."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opreg.dtypes import Array, numpy_dtype
from opreg.errors import suggest
from opreg.runtime.dispatch import Signature
from opreg.testing.frame import Input
from opreg.testing.memory import GUARD_BYTES, POISON, buffer_of
from opreg.testing.tensors import Copies, copy_back, to_torch
from opreg.verify.claims import Backward, Parameters

_ALLOCATORS = (torch.empty, torch.empty_like, torch.Tensor.new_empty)


class WrongResult(Exception):
    """The function returned something other than the op's outputs."""


def load_function(reference: str) -> Callable[..., Any]:
    """`FILE.py:FUNCTION`, or `MODULE:FUNCTION` for an installed one."""
    source, _, name = reference.rpartition(":")
    module = (
        _import_file(Path(source).resolve()) if source.endswith(".py") else importlib.import_module(source)
    )
    if not callable(function := getattr(module, name, None)):
        known = (key for key, value in vars(module).items() if callable(value))
        raise WrongResult(f"{source} has no function `{name}`{suggest(name, known)}")
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        return _applying(function)
    return function  # type: ignore[no-any-return]


def _applying(function: Any) -> Callable[..., Any]:
    """An `autograd.Function` with the parameters of its `forward`, which `apply` takes only by position."""
    parameters = list(inspect.signature(function.forward).parameters.values())
    takes_context = function.setup_context is torch.autograd.Function.setup_context
    signature = inspect.Signature(parameters[1:] if takes_context else parameters)

    def apply(*args: Any, **keywords: Any) -> Any:
        arguments = signature.bind(*args, **keywords)
        arguments.apply_defaults()
        return function.apply(*arguments.args)

    apply.__signature__ = signature  # type: ignore[attr-defined]
    return apply


def _import_file(path: Path) -> Any:
    """A file may import its neighbours, and may be part of a package."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    if root != path.parent:
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    spec = importlib.util.spec_from_file_location("opreg_verified_kernel", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parameters_of(function: Callable[..., Any], signature: Signature) -> Parameters:
    attrs = frozenset(attribute.name for attribute in signature.attrs)
    among_inputs = {attribute.name for attribute in signature.attrs if attribute.after}
    try:
        declared = inspect.signature(function).parameters
    except ValueError:  # a built-in function, which does not say
        places = tuple((k, name) for k, name in enumerate(signature.parameters) if name in among_inputs)
        return Parameters(len(signature.inputs), 0, attrs, False, places=places)
    kinds = {parameter.kind for parameter in declared.values()}
    leading = [
        parameter
        for parameter in takewhile(
            lambda p: p.name not in (*(attrs - among_inputs), "out"), declared.values()
        )
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    tensors = [parameter for parameter in leading if parameter.name not in attrs]
    places = tuple((k, parameter.name) for k, parameter in enumerate(leading) if parameter.name in attrs)
    defaults = {name for name, parameter in declared.items() if parameter.default is not parameter.empty}
    return Parameters(
        len(signature.inputs) if inspect.Parameter.VAR_POSITIONAL in kinds else len(tensors),
        sum(parameter.default is parameter.empty for parameter in tensors),
        attrs if inspect.Parameter.VAR_KEYWORD in kinds else attrs & declared.keys(),
        "out" in declared,
        (attrs & defaults) - {name for _, name in places},
        places,
    )


def call(
    function: Callable[..., Any],
    signature: Signature,
    device: str,
    inputs: Mapping[str, Input],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
    backward: Backward | None = None,
) -> dict[str, Array]:
    """Afterwards the arrays, and the bytes around them, are as the function left them.

    Returns the gradients that `backward` wants.
    """
    parameters = parameters_of(function, signature)
    copies = Copies(inputs, outputs, device)
    tensors: dict[str, Any] = copies.inputs
    leaves = {name: tensors[name].requires_grad_() for name in backward.wanted} if backward else {}
    given, targets = list(tensors.values())[: parameters.inputs], copies.outputs
    while len(given) > parameters.required and given[-1] is None:
        given.pop()
    keywords = {
        a.name: getattr(torch, attrs[a.name]) if a.sets else attrs[a.name]
        for a in signature.attrs
        if a.name in parameters.attrs and a.name in attrs
    }
    for place, name in parameters.places:
        if place < len(given):
            given.insert(place, keywords.pop(name))
    if parameters.takes_out and not backward:
        keywords["out"] = copies.out
    with torch.no_grad():
        with _GuardedAllocations(targets) as allocations, torch.set_grad_enabled(bool(leaves)):
            returned = function(*given, **keywords)
        has_written = parameters.takes_out or all(output.updates for output in signature.outputs)
        results = targets if returned is None and has_written else _checked(returned, outputs)
        for output, result, target in zip(signature.outputs, results, targets, strict=True):
            if not output.updates:
                target.copy_(result)
            elif result.data_ptr() != target.data_ptr():
                raise WrongResult(
                    f"returned a new tensor for {output.name}, which must be {output.updates} itself"
                )
    named = dict(zip(outputs, results, strict=True))
    gradients = _gradients(named, leaves, backward.incoming, device) if backward and leaves else {}
    copies.copy_back()
    for result, array in zip(results, outputs.values(), strict=True):
        if (block := allocations.blocks.get(result.untyped_storage().data_ptr())) is not None:
            buffer, _ = buffer_of(array)
            for guard in (slice(GUARD_BYTES), slice(-GUARD_BYTES, None)):
                buffer[guard] = block[guard].cpu().numpy()
    return gradients


def _gradients(
    results: Mapping[str, Any], leaves: Mapping[str, Any], incoming: Mapping[str, Array], device: str
) -> dict[str, Array]:
    followed = {
        name: to_torch(array, device) for name, array in incoming.items() if results[name].requires_grad
    }
    if not followed:
        raise WrongResult("autograd does not follow its results; give a torch.autograd.Function, or call one")
    with _GuardedAllocations(list(leaves.values())) as allocations:
        # `torch.autograd.grad` would switch the mode off while it runs.
        found = torch.autograd.graph._engine_run_backward(
            tuple(results[name] for name in followed),
            tuple(followed.values()),
            keep_graph=False,
            create_graph=False,
            inputs=tuple(leaves.values()),
            allow_unreachable=True,
            accumulate_grad=False,
        )
    for block in allocations.blocks.values():
        if (block[:GUARD_BYTES] != POISON).any() or (block[-GUARD_BYTES:] != POISON).any():
            raise WrongResult("the backward wrote bytes outside the tensor of a gradient")
    for name, tensor in followed.items():
        copy_back(tensor, incoming[name])
    return {
        name: _as_array(torch.zeros_like(leaf) if gradient is None else gradient)
        for (name, leaf), gradient in zip(leaves.items(), found, strict=True)
    }


def _as_array(tensor: Any) -> Array:
    raw: Array = tensor.new_empty(tensor.numel()).copy_(tensor.flatten()).cpu().view(torch.uint8).numpy()
    return raw.view(numpy_dtype(str(tensor.dtype).removeprefix("torch."))).reshape(tensor.shape)


def _checked(returned: Any, outputs: Mapping[str, Array]) -> list[Any]:
    results = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(results) != len(outputs):
        raise WrongResult(f"returned {len(results)} values, but the outputs are {', '.join(outputs)}")
    for result, (name, array) in zip(results, outputs.items(), strict=True):
        found = type(result).__name__
        if isinstance(result, torch.Tensor):
            found = f"{str(result.dtype).removeprefix('torch.')}{list(result.shape)}"
        if found != (expected := f"{array.dtype}{list(array.shape)}"):
            raise WrongResult(f"returned {found} for {name}, which is {expected}")
    return results


class _GuardedAllocations(TorchFunctionMode):  # type: ignore[misc]
    """An uninitialised tensor that could become an output starts poisoned, between guard bytes.

    Otherwise an element that is never written may hold the right value from an earlier call.
    """

    def __init__(self, outputs: list[Any]) -> None:
        super().__init__()
        self.sizes = {(output.dtype, output.numel()) for output in outputs if output.numel()}
        self.blocks: dict[int, Any] = {}  # by address

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), keywords: Any = None) -> Any:
        result = function(*args, **(keywords or {}))
        if function not in _ALLOCATORS or torch.compiler.is_compiling() or result.is_meta:
            return result
        if (result.dtype, result.numel()) not in self.sizes:
            return result
        block = torch.full([result.nbytes + 2 * GUARD_BYTES], POISON, dtype=torch.uint8, device=result.device)
        self.blocks[block.data_ptr()] = block
        return result.set_(
            block.untyped_storage(), GUARD_BYTES // result.itemsize, result.shape, result.stride()
        )
