"""An op as a function on torch tensors: straight to the kernel if it can be, else through PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from opreg.runtime import dispatch

from . import checks, formats
from .autocast import autocast, without_autocast
from .gradients import Autograd, DerivedOp
from .library import Kernel
from .private import PrivateOp
from .public import publish

NAMESPACE = "opreg"

# Runs the kernels on the inputs and then the outputs, all on the current device. It never gets an empty call.
# An input that is no tensor here is in `plan.constants`. An output that updates an input is that very tensor.
Launch = Callable[[list[Any]], None]
# Called once for each kind of call. It refuses one by raising TypeError or ValueError.
Prepare = Callable[[dispatch.Plan, Any], Launch]

_REMEMBERED_CALLS = 1024
_OPS: dict[str, "TorchOp"] = {}  # this package's, by name


class _Prepared(NamedTuple):
    """All that follows from a call's shapes, strides, dtypes and attributes."""

    plan: dispatch.Plan
    launch: Launch
    device: Any
    device_module: Any  # such as `torch.npu`; None for the CPU
    layouts: list[tuple[tuple[int, ...], tuple[int, ...], Any]]  # each output's shape, strides and dtype


class TorchOp:
    """Making one also registers `torch.ops.NAMESPACE.NAME`. `spec_digest` tells apart ops of one name."""

    def __init__(self, signature: dispatch.Signature, spec_digest: str, prepare: Prepare) -> None:
        self.signature = signature
        self._updates = bool(signature.updated)
        self._prepare_launch = prepare
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}
        package = __name__.rsplit(".", 2)[0]
        # Compiled code from the disk cache may call the derived ops at once, so they are imported now.
        derived = {name: _derived_op(package, name) for each in signature.backward for name in each.ops}
        kernel = Kernel(self._run, Autograd(signature, derived))
        self._private = PrivateOp(NAMESPACE, package, signature, spec_digest, kernel)
        publish(NAMESPACE, package, signature, spec_digest, kernel)
        _OPS[signature.name] = self

    def __call__(self, inputs: Sequence[Any], attrs: Sequence[Any], out: Any) -> Any:
        outputs = () if out is None else checks.outputs_of(self.signature, out)
        if torch._C._is_any_autocast_enabled():
            inputs = autocast(self.signature, inputs)
        # After a graph break this frame may run as it is, and the compiler would still trace the next one.
        is_compiled = torch.compiler.is_compiling() or get_eval_frame_callback()
        if is_compiled or _is_watched() or not _are_plain((*inputs, *outputs)):
            return self._private(inputs, attrs, outputs)
        return self._run(inputs, attrs, outputs)

    def call_by_name(self, arguments: Mapping[str, Any]) -> tuple[Any, ...]:
        """As a derived op is called: with exactly the dtypes that it is given."""
        inputs = [arguments.get(operand.name) for operand in self.signature.inputs]
        attrs = [arguments.get(attribute.name, attribute.default) for attribute in self.signature.attrs]
        with without_autocast():
            return checks.several(self(inputs, attrs, None))

    def _run(self, inputs: Sequence[Any], attrs: Sequence[Any], given: Sequence[Any] = ()) -> Any:
        if self._updates:
            given = checks.with_updated(self.signature, inputs, given)
        # `repr` tells 0.0 from -0.0. A kernel may be compiled for the alignment of an address.
        key = (
            repr(attrs),
            *[
                (t.shape, t.stride(), t.dtype, t.device, t.data_ptr() & 15)
                if isinstance(t, torch.Tensor)
                else repr(t)
                for t in (*inputs, *given)
            ],
        )
        prepared = self._prepared.get(key)
        if prepared is None:
            if len(self._prepared) >= _REMEMBERED_CALLS:
                self._prepared.clear()
            prepared = self._prepared[key] = self._prepare(inputs, attrs, given)
        plan, launch, device, device_module, layouts = prepared

        if given:
            outputs = self._claim(prepared, inputs, given)
        else:
            outputs = [torch.empty_strided(n, s, dtype=d, device=device) for n, s, d in layouts]
        if not plan.empty:
            if device_module is None or device_module.current_device() == device.index:
                launch([*inputs, *outputs])
            else:
                with device_module.device(device):
                    launch([*inputs, *outputs])
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def _prepare(self, inputs: Sequence[Any], attrs: Sequence[Any], given: Sequence[Any]) -> _Prepared:
        signature = self.signature
        inputs, attrs = checks.plain_arguments(signature, inputs, attrs)
        device = checks.device_of(signature, (*inputs, *given))
        plan = checks.bind(signature, [*map(checks.view_of, inputs)], attrs, [*map(checks.view_of, given)])
        try:
            launch = self._prepare_launch(plan, device)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{signature.name}: {error}") from None
        if device.type == "npu":
            launch = self._minding_formats(launch, attrs, formats.has_private_format)
        device_module = None if device.type == "cpu" else getattr(torch, device.type)
        views = [plan.tensors[output.name] for output in signature.outputs]
        layouts = [(view.shape, view.strides, getattr(torch, view.dtype)) for view in views]
        return _Prepared(plan, launch, device, device_module, layouts)

    def _minding_formats(
        self, launch: Launch, attrs: Sequence[Any], is_private: Callable[[Any], bool]
    ) -> Launch:
        """A tensor's format is no part of the key of a prepared call, so each launch looks at it."""

        def run(inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
            self._run(inputs, attrs, outputs)

        return partial(formats.launch_or_copy, launch, run, self.signature, is_private)

    def _claim(self, prepared: _Prepared, inputs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        """Check that the caller's outputs may be written, tell autograd that they change, add the rest."""
        named = zip(prepared.plan.tensors, (*inputs, *given), strict=True)
        addresses = {name: tensor.data_ptr() for name, tensor in named if isinstance(tensor, torch.Tensor)}
        dispatch.check_overlap(self.signature, prepared.plan, addresses)
        torch.autograd.graph.increment_version([tensor for tensor in given if tensor is not None])
        return [
            torch.empty_strided(n, s, dtype=d, device=prepared.device) if tensor is None else tensor
            for tensor, (n, s, d) in zip(given, prepared.layouts, strict=True)
        ]


def _derived_op(package: str, name: str) -> DerivedOp:
    if name not in _OPS:
        import_module(f"{package}.{name}")
    return _OPS[name].call_by_name


def _is_watched() -> bool:
    """Whether a tracer, a transform or a mode expects to see each op."""
    if torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
        return True
    if forward_ad._current_level >= 0:
        return True
    if torch._C._is_torch_function_mode_enabled():
        # `torch.set_default_device` is a mode too, but it only concerns new tensors.
        modes = torch.overrides._get_current_function_mode_stack()
        if not all(type(mode) is DeviceContext for mode in modes):
            return True
    return bool(torch._C._is_tracing())


def _are_plain(values: Sequence[Any]) -> bool:
    """Whether each tensor is just the values in its memory, and autograd has no interest in it."""
    for value in values:
        if isinstance(value, torch.Tensor) and (
            type(value) not in checks.PLAIN_TYPES
            or (value.requires_grad and torch.is_grad_enabled())
            or value.is_neg()  # as `z.conj().imag` is: its memory has the opposite sign
            or (not value.data_ptr() and (value.is_meta or value.numel()))
        ):
            return False
    return True
