"""The host's side of a call: choose the kernels, and hand them their tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pypto
import torch

from opreg.runtime import dispatch, torch_op

from ._forms import Tiling, view_of_shares
from ._layouts import Layout, Window, arrange


class Stage(NamedTuple):
    """A kernel, and the names of its tensors."""

    kernel: Callable[..., None]
    tensors: str


class Kernels(NamedTuple):
    """The code for one family of variants in one layout."""

    variants: str  # words such as float16, or float16-int8 for two type variables
    layout: Layout
    tiling: Tiling
    held: Stage
    split: Sequence[Stage] = ()  # none if the spec bounds the row
    combine: Stage | None = None  # after the split stages, it stores the outputs that have a value a row
    temporaries: Mapping[str, tuple[str, float]] = {}  # the dtype of each, and its value for no elements
    scalars: Mapping[str, str] = {}  # the dtype of each
    step: int = 0


def bind(signature: dispatch.Signature, spec_digest: str, *kernels: Kernels) -> torch_op.TorchOp:
    return torch_op.TorchOp(signature, spec_digest, partial(_prepare, signature, kernels))


def _prepare(
    signature: dispatch.Signature, kernels: Sequence[Kernels], plan: dispatch.Plan, device: Any
) -> torch_op.Launch:
    fitting = [each for each in kernels if plan.variant in each.variants.split(" ")]
    if not fitting:
        raise TypeError(f"there is no PyPTO program for {plan.variant}")
    calls = [
        Call([each for each in fitting if each.step == number], own, _written(signature, number), device)
        for number, own in dispatch.step_plans(signature, plan)
    ]
    views = {name: view for call in calls for name, view in call.plan.tensors.items()}
    has_one_result = sum(len(output.ports) for output in signature.outputs) == 1

    def allocate(name: str) -> torch.Tensor:
        dtype, shape, strides = views[name]
        return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)

    def launch(arguments: Sequence[Any]) -> None:
        # Given CPU tensors, PyPTO runs its cost model and leaves the outputs unwritten.
        if device.type != "npu" and not pypto.get_verify_options()["enable_pass_verify"]:
            raise ValueError(
                f"{signature.name}: the tensors are on {device}, but a PyPTO program needs an NPU"
            )
        named = zip(plan.tensors, arguments, strict=True)
        tensors = {name: tensor.detach() for name, tensor in named if isinstance(tensor, torch.Tensor)}
        if not has_one_result:
            # PyPTO does not know which tensors are one, and may store a result before another's loads.
            written = {tensors[output.name].data_ptr() for output in signature.outputs}
            for name in [operand.name for operand in signature.inputs if operand.name in tensors]:
                if tensors[name].data_ptr() in written:
                    tensors[name] = allocate(name).copy_(tensors[name])
        tensors |= {name: allocate(name) for name in views if name not in plan.tensors}
        for call in calls:
            call(tensors)

    return launch


def _written(signature: dispatch.Signature, step: int) -> set[str]:
    if signature.steps:
        return {access.port for access in signature.steps[step].writes}
    return {output.name for output in signature.outputs}


class Call:
    """One step of a call. Calling it launches the kernels."""

    def __init__(
        self, fitting: Sequence[Kernels], plan: dispatch.Plan, written: set[str], device: Any
    ) -> None:
        self.plan, self.written, self.device = plan, written, device
        position, arrangement = arrange([each.layout for each in fitting], plan)
        self.kernels = chosen = fitting[position]
        self.layout, self.extents = chosen.layout, arrangement.extents
        self.form = arrangement.form(chosen.tiling, can_split=bool(chosen.split))
        self.windows = {name: arrangement.window(name, plan) for name in chosen.layout.spans}
        last = [chosen.combine] if chosen.combine else []
        if 0 in self.extents:
            self.stages = last  # PyPTO takes no empty tensor, and this stage needs none
        elif self.form.shares > 1:
            self.stages = [*chosen.split, *last]
        else:
            self.stages = [chosen.held]

    def __call__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        needed = dict.fromkeys(name for stage in self.stages for name in stage.tensors.split())
        arguments = {name: self._argument(name, tensors) for name in needed}
        for stage in self.stages:
            self.run(stage, {name: arguments[name] for name in stage.tensors.split()})
        for name in self.written & arguments.keys():
            window = self.windows[name]
            if not window.is_dense:
                _elements(window, tensors).copy_(arguments[name].view(window.sizes))

    def run(self, stage: Stage, tensors: Mapping[str, torch.Tensor]) -> None:
        """PyPTO compiles the kernel once for each set of dtypes and of the arguments that are no tensors."""
        form = self.form
        fixed: list[Any] = [self.windows[name].spans for name in tensors if name in self.layout.broadcasting]
        if next(iter(tensors)) in self.kernels.temporaries:  # those that it reads come first
            fixed.append(view_of_shares(form.shares))
        stage.kernel(*tensors.values(), form.view, form.tile, *fixed)

    def _argument(self, name: str, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
        plan, window = self.plan, self.windows[name]
        if window.tensor in tensors:
            elements = _elements(window, tensors)
            if name in self.written and not window.is_dense:
                return elements.new_empty(window.shape)
            return elements.contiguous().view(window.shape)
        # Numbers travel as tensors, because PyPTO would compile the kernel anew for each value.
        if window.tensor:
            dtype = plan.tensors[window.tensor].dtype
            computed_in = "float32" if dtype in dispatch.LARGEST_FLOATS else dtype
            return self._full(window.shape, plan.constants[window.tensor], computed_in)
        if name in self.kernels.scalars:
            return self._full(window.shape, plan.scalars[name], self.kernels.scalars[name])
        if name in plan.ports:  # an index: its stride along an axis is what a step there adds to it
            last = sum((size - 1) * stride for size, stride in zip(window.sizes, window.strides, strict=True))
            indices = torch.arange(last + 1, dtype=torch.int32, device=self.device)
            return indices.as_strided(window.sizes, window.strides).contiguous().view(window.shape)
        if name in self.kernels.temporaries:
            dtype, identity = self.kernels.temporaries[name]
            shape = [self.form.shares if k == self.layout.reduced else n for k, n in enumerate(window.shape)]
            return self._full(shape, identity, dtype)
        return self._full(window.shape, 0, "int8")  # only its shape is read

    def _full(self, shape: Sequence[int], value: float, dtype: str) -> torch.Tensor:
        number = torch.tensor(value, dtype=getattr(torch, dtype), device="cpu")  # `full` raises on overflow
        return torch.full(tuple(shape), number.item(), dtype=number.dtype, device=self.device)


def _elements(window: Window, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
    tensor = tensors[str(window.tensor)]
    return tensor.as_strided(window.sizes, window.strides, tensor.storage_offset() + window.offset)
