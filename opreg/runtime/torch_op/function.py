"""An op as a function on torch tensors: straight to the kernel if it can be, else through PyTorch."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import torch
from torch._C import (
    _are_functorch_transforms_active,
    _is_any_autocast_enabled,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

from opreg.runtime import dispatch

from . import checks
from .autocast import autocast, without_autocast
from .calls import Calls
from .gradients import Autograd, DerivedOp
from .library import Kernel
from .prepared import Prepare
from .private import PrivateOp
from .public import publish

NAMESPACE = "opreg"

_OPS: dict[str, "TorchOp"] = {}  # this package's, by name


class TorchOp:
    """Making one also registers `torch.ops.NAMESPACE.NAME`. `spec_digest` tells apart ops of one name."""

    def __init__(
        self, signature: dispatch.Signature, spec_digest: str, prepare: Prepare, is_traceable: bool = False
    ) -> None:
        self.signature = signature
        calls = Calls(signature, prepare, is_traceable)
        self._run, self._repeat = calls.run, calls.repeats.run
        package = __name__.rsplit(".", 2)[0]
        # Compiled code from the disk cache may call the derived ops at once, so they are imported now.
        derived = {name: _derived_op(package, name) for each in signature.backward for name in each.ops}
        kernel = Kernel(self._run_for_dispatcher, Autograd(signature, derived))
        self._private = PrivateOp(NAMESPACE, package, signature, spec_digest, kernel)
        publish(NAMESPACE, package, signature, spec_digest, kernel)
        _OPS[signature.name] = self

    def __call__(self, inputs: Sequence[Any], attrs: Sequence[Any], out: Any) -> Any:
        outputs = () if out is None else checks.outputs_of(self.signature, out)
        if _is_any_autocast_enabled():
            inputs = autocast(self.signature, inputs)
        # After a graph break this frame may run as it is, and the compiler would still trace the next one.
        if is_dynamo_compiling() or get_eval_frame_callback() or _is_watched():
            return self._private(inputs, attrs, outputs)
        attrs_key = repr(attrs)
        if out is None and (results := self._repeat(inputs, attrs_key)) is not None:
            return results
        if checks.are_plain((*inputs, *outputs) if outputs else inputs):
            return self._run(inputs, attrs, outputs, attrs_key)
        return self._private(inputs, attrs, outputs)

    def _run_for_dispatcher(self, inputs: Sequence[Any], attrs: Sequence[Any]) -> Any:
        attrs_key = repr(attrs)
        if (results := self._repeat(inputs, attrs_key)) is not None:
            return results
        return self._run(checks.without_neg_views(self.signature, inputs), attrs, (), attrs_key)

    def call_by_name(self, arguments: Mapping[str, Any]) -> tuple[Any, ...]:
        """As a derived op is called: with exactly the dtypes that it is given."""
        inputs = [arguments.get(operand.name) for operand in self.signature.inputs]
        attrs = [arguments.get(attribute.name, attribute.default) for attribute in self.signature.attrs]
        with without_autocast():
            return checks.several(self(inputs, attrs, None))


def _derived_op(package: str, name: str) -> DerivedOp:
    if name not in _OPS:
        import_module(f"{package}.{name}")
    return _OPS[name].call_by_name


def _is_watched() -> bool:
    """Whether a tracer, a transform or a mode expects to see each op."""
    if _len_torch_dispatch_stack() or _are_functorch_transforms_active():
        return True
    if forward_ad._current_level >= 0:
        return True
    if _is_torch_function_mode_enabled():
        # `torch.set_default_device` is a mode too, but it only concerns new tensors.
        modes = torch.overrides._get_current_function_mode_stack()
        if not all(type(mode) is DeviceContext for mode in modes):
            return True
    return bool(_is_tracing())
