"""The op through which a generated function reaches its own kernel when PyTorch has to see the call.

Its name is no other function's, and its schema passes numbers on as they are, for the checks to judge.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch

from opreg.runtime import dispatch

from . import checks
from .library import Kernel, Schema, define, tensor_type

_SCHEMA_TYPES = {"axis": "int[]?", "dtype": "str", "word": "str"}
_STORAGES_APART = 2**64  # bytes


class PrivateOp:
    def __init__(
        self, namespace: str, package: str, signature: dispatch.Signature, spec_digest: str, kernel: Kernel
    ) -> None:
        self.signature = signature
        self._updated = signature.updated
        ops = getattr(torch.ops, namespace)
        name = _free_name(ops, package, signature, spec_digest)
        # An input fills one of its two places, or neither.
        parameters = [f"{tensor_type(signature, k)}? tensor{k}" for k in range(len(signature.inputs))]
        parameters += [f"Scalar? number{k}" for k in range(len(signature.inputs))]
        parameters += [
            f"{_SCHEMA_TYPES.get(a.type, 'Scalar?')} attr{k}" for k, a in enumerate(signature.attrs)
        ]
        schema = Schema(parameters, range(len(signature.inputs)), self._split)
        self._op = define(namespace, name, signature, schema, kernel)

        # As a composite, this op runs on the caller's tensors while they are traced, and leaves no node.
        parameters[: len(signature.inputs)] = [f"Tensor? tensor{k}" for k in range(len(signature.inputs))]
        parameters += [f"Tensor? out{k}" for k in range(len(signature.outputs))]
        check = f"{namespace}::{name}_check_out"
        torch.library.define(check, f"({', '.join(parameters)}) -> ()")
        check_out = torch._disable_dynamo(lambda *args: self._check_out(*args))
        torch.library.impl(check, ["CompositeImplicitAutograd", "FuncTorchBatched"], check_out)
        self._check_op = getattr(ops, f"{name}_check_out").default

    def __call__(self, inputs: Sequence[Any], attrs: Sequence[Any], given: Sequence[Any]) -> Any:
        """`torch.compile` traces this."""
        inputs, attrs = checks.plain_arguments(self.signature, inputs, attrs)
        tensors = [value if isinstance(value, torch.Tensor) else None for value in inputs]
        numbers = [None if isinstance(value, torch.Tensor) else value for value in inputs]
        if not given and not self._updated:
            return self._op(*tensors, *numbers, *attrs)
        outputs = checks.with_updated(self.signature, inputs, given)
        self._check_op(*tensors, *numbers, *attrs, *outputs)
        results = list(checks.several(self._op(*tensors, *numbers, *attrs)))
        for position, target in enumerate(outputs):
            if position not in self._updated:
                result = results.pop(0)
                outputs[position] = result if target is None else target.copy_(result)
        return checks.as_returned(outputs)

    def _split(self, args: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        count = len(self.signature.inputs)
        pairs = zip(args[:count], args[count : 2 * count], strict=True)
        return [number if tensor is None else tensor for tensor, number in pairs], list(args[2 * count :])

    def _check_out(self, *args: Any) -> None:
        """Refuse what a plain call would. The results are copied, so they are right whatever this misses."""
        count = len(self.signature.outputs)
        (inputs, attrs), given = self._split(args[:-count]), args[-count:]
        checks.device_of(self.signature, (*inputs, *given))
        views, outputs = [*map(_example, inputs)], [*map(_example, given)]
        plan = checks.bind(self.signature, views, [*map(_example, attrs)], outputs)

        # A traced tensor has no address, only an offset in its storage. One under `vmap` has neither.
        addresses = {
            name: value.untyped_storage()._cdata * _STORAGES_APART
            + _example(value.storage_offset()) * value.element_size()
            for name, value in zip(plan.tensors, (*inputs, *given), strict=True)
            if isinstance(value, torch.Tensor) and torch._C._has_storage(value)
        }
        dispatch.check_overlap(self.signature, plan, addresses)


def _free_name(ops: Any, package: str, signature: dispatch.Signature, spec_digest: str) -> str:
    """Compiled code is cached on disk under the names of its ops, so a name must say what it computes."""
    digest = hashlib.sha256(f"{package} {spec_digest} {signature}".encode()).hexdigest()[:12]
    name, imports = f"{signature.name}_{digest}", 1
    while hasattr(ops, name):
        imports += 1
        name = f"{signature.name}_{digest}_{imports}"
    return name


def _example(value: Any) -> Any:
    """A view or a number with the values of the call that is being traced, which ties no graph to them."""
    if isinstance(value, torch.Tensor):
        dtype, shape, strides = checks.view_of(value)
        return dispatch.View(dtype, tuple(map(_example, shape)), tuple(map(_example, strides)))
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value.node.hint
    return value
