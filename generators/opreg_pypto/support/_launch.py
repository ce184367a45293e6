"""The host's side of a call: check it, allocate the outputs, and hand the program its operands."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import pypto
import torch

from opreg.runtime import dispatch

from ._forms import Form, Tiling
from ._operands import Operand, run


class Kernel(NamedTuple):
    """The code for dtypes that compute alike."""

    dtypes: str  # words such as float16, or float16-int8 for two type variables
    tiling: Tiling
    body: Callable[..., None]
    streamed: Callable[..., None] | None = None


class Launcher(NamedTuple):
    signature: dispatch.Signature
    program: Callable[..., Callable[..., None]]
    operands: tuple[str, ...]  # the program's parameters: ports and scalars
    kernels: tuple[Kernel, ...]

    def __call__(self, inputs: Sequence[Any], attrs: Mapping[str, Any], out: Any) -> Any:
        signature = self.signature
        given = None if out is None else list(out) if isinstance(out, tuple | list) else [out]
        device = self._device([*inputs, *(given or ())])
        if not all(isinstance(tensor, torch.Tensor) for tensor in given or ()):
            raise TypeError(f"{signature.name}: out must be a tensor, or a tuple of them")
        plan = dispatch.bind(signature, [*map(_view, inputs)], attrs, given and [*map(_view, given)])
        kernel = self._kernel(plan)

        results = given or [_allocate(plan.tensors[output.name], device) for output in signature.outputs]
        named = zip(plan.tensors, (*inputs, *results), strict=True)
        tensors = {name: value for name, value in named if isinstance(value, torch.Tensor)}
        if given:
            dispatch.check_overlap(signature, plan, {name: t.data_ptr() for name, t in tensors.items()})
            if sum(len(output.ports) for output in signature.outputs) > 1:
                # PyPTO does not know which tensors are one, and may store a result before another's loads.
                for name in (operand.name for operand in signature.inputs if operand.name in tensors):
                    if any(tensors[name].data_ptr() == result.data_ptr() for result in results):
                        tensors[name] = _allocate(plan.tensors[name], device).copy_(tensors[name])
        if not plan.empty:
            for name, value in plan.constants.items():
                tensors[name] = _scalar(value, plan.tensors[name].dtype, device)
            # PyPTO takes the stream, and allocates its workspace, on the current device.
            with torch.npu.device(device) if device.type == "npu" else nullcontext():
                self._run(kernel, plan, tensors, device)
        return tuple(results) if len(results) > 1 else results[0]

    def _device(self, values: Sequence[Any]) -> torch.device:
        name, tensors = self.signature.name, [value for value in values if isinstance(value, torch.Tensor)]
        devices = {tensor.device for tensor in tensors}
        if len(devices) != 1:
            found = " and ".join(sorted(map(str, devices))) or "none"
            raise ValueError(f"{name}: the tensors must be on one device, not on {found}")
        (device,) = devices
        # Given CPU tensors, PyPTO runs its cost model and leaves the outputs unwritten.
        if device.type != "npu" and not (device.type == "cpu" and _is_verifying()):
            raise ValueError(f"{name}: the tensors are on {device}, but a PyPTO program needs an NPU")
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            raise RuntimeError(f"{name} has no gradient; call it under torch.no_grad()")
        return device

    def _kernel(self, plan: dispatch.Plan) -> Kernel:
        dtypes = "-".join(plan.dtypes.values())
        for kernel in self.kernels:
            if dtypes in kernel.dtypes.split(" "):
                return kernel
        raise TypeError(f"{self.signature.name}: there is no PyPTO program for {dtypes}")

    def _run(
        self, kernel: Kernel, plan: dispatch.Plan, tensors: Mapping[str, torch.Tensor], device: torch.device
    ) -> None:
        written = {output.name for output in self.signature.outputs}
        outputs = [name for name, port in plan.ports.items() if port.tensor in written]
        operands = {name: self._operand(name, plan, tensors, device) for name in self.operands}
        run(partial(self._compiled, kernel), plan.kept, plan.reduced, operands, outputs, kernel.tiling)

    def _compiled(self, kernel: Kernel, form: Form) -> Callable[..., None]:
        return self.program(form, kernel.streamed if form.streamed else kernel.body)

    def _operand(
        self, name: str, plan: dispatch.Plan, tensors: Mapping[str, torch.Tensor], device: torch.device
    ) -> Operand:
        extents = plan.kept + plan.reduced
        if name not in plan.ports:
            # As a tensor, because PyPTO would compile the program anew for each value of a number.
            scalar = _scalar(plan.scalars[name], self._scalar_dtype(name, plan), device)
            return Operand(scalar, (0,) * len(extents))
        port = plan.ports[name]
        strides = port.kept + port.reduced
        if port.tensor is None:
            count = 1 + sum(max(extent - 1, 0) * step for extent, step in zip(extents, strides, strict=True))
            tensor = torch.arange(count, dtype=torch.int32, device=device)
        else:
            tensor = tensors[port.tensor].detach()
        return Operand(tensor, strides, port.offset)

    def _scalar_dtype(self, name: str, plan: dispatch.Plan) -> str:
        declared = next(
            (attribute.type for attribute in self.signature.attrs if attribute.name == name), "int"
        )
        if isinstance(plan.scalars[name], float):
            return "float32"
        return {"int": "int32", "bool": "bool", **plan.dtypes}[declared]


def _is_verifying() -> bool:
    return bool(pypto.get_verify_options()["enable_pass_verify"])


def _view(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return dispatch.View(str(value.dtype).removeprefix("torch."), tuple(value.shape), value.stride())


def _allocate(view: dispatch.View, device: torch.device) -> torch.Tensor:
    return torch.empty_strided(view.shape, view.strides, dtype=getattr(torch, view.dtype), device=device)


def _scalar(value: float, dtype: str, device: torch.device) -> torch.Tensor:
    rounded = torch.tensor(value, dtype=getattr(torch, dtype))  # `full` raises where this gives infinity
    return torch.full((), rounded.item(), dtype=rounded.dtype, device=device)
