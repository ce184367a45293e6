"""The host's side of a call: choose the kernels, and hand them their tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pypto
import torch

from opreg.runtime import dispatch, torch_op

from ._forms import Tiling, view_of_shares
from ._layouts import Layout, arrange


class Stage(NamedTuple):
    """A kernel, and the names of its tensors."""

    kernel: Callable[..., None]
    tensors: str


class Kernels(NamedTuple):
    """The code for one family of dtypes in one layout."""

    dtypes: str  # words such as float16, or float16-int8 for two type variables
    layout: Layout
    tiling: Tiling
    held: Stage
    split: Sequence[Stage] = ()  # none if the spec bounds the row
    combine: Stage | None = None  # after the split stages, it stores the outputs that have a value a row
    temporaries: Mapping[str, tuple[str, float]] = {}  # the dtype of each, and its value for no elements
    scalars: Mapping[str, str] = {}  # the dtype of each


def bind(signature: dispatch.Signature, spec_digest: str, *kernels: Kernels) -> torch_op.TorchOp:
    return torch_op.TorchOp(signature, spec_digest, partial(Call, signature, kernels))


class Call:
    """What follows from a plan. Calling it launches the kernels."""

    def __init__(
        self, signature: dispatch.Signature, kernels: Sequence[Kernels], plan: dispatch.Plan, device: Any
    ) -> None:
        dtypes = "-".join(plan.dtypes.values())
        fitting = [each for each in kernels if dtypes in each.dtypes.split(" ")]
        if not fitting:
            raise TypeError(f"there is no PyPTO program for {dtypes}")
        self.signature, self.plan, self.device = signature, plan, device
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

    def __call__(self, tensors: Sequence[Any]) -> None:
        # Given CPU tensors, PyPTO runs its cost model and leaves the outputs unwritten.
        if self.device.type != "npu" and not pypto.get_verify_options()["enable_pass_verify"]:
            found = f"the tensors are on {self.device}"
            raise ValueError(f"{self.signature.name}: {found}, but a PyPTO program needs an NPU")
        named = zip(self.plan.tensors, tensors, strict=True)
        given = {name: tensor.detach() for name, tensor in named if isinstance(tensor, torch.Tensor)}
        outputs = {output.name: given.pop(output.name) for output in self.signature.outputs}
        needed = dict.fromkeys(name for stage in self.stages for name in stage.tensors.split())
        arguments = {name: self._argument(name, given, outputs) for name in needed}
        for stage in self.stages:
            self.run(stage, {name: arguments[name] for name in stage.tensors.split()})
        for name, output in outputs.items():
            window = self.windows[name]
            if name in arguments and not window.is_dense:
                output.as_strided(window.sizes, window.strides).copy_(arguments[name].view(window.sizes))

    def run(self, stage: Stage, tensors: Mapping[str, torch.Tensor]) -> None:
        """PyPTO compiles the kernel once for each set of dtypes and of the arguments that are no tensors."""
        form = self.form
        fixed: list[Any] = [self.windows[name].spans for name in tensors if name in self.layout.broadcasting]
        if next(iter(tensors)) in self.kernels.temporaries:  # those that it reads come first
            fixed.append(view_of_shares(form.shares))
        stage.kernel(*tensors.values(), form.view, form.tile, *fixed)

    def _argument(
        self, name: str, inputs: Mapping[str, torch.Tensor], outputs: Mapping[str, torch.Tensor]
    ) -> torch.Tensor:
        plan, window = self.plan, self.windows[name]
        if name in outputs:
            if window.is_dense:
                return outputs[name].as_strided(window.shape, dispatch.dense_strides(window.shape))
            return outputs[name].new_empty(window.shape)
        if name in inputs:
            elements = inputs[name].as_strided(window.sizes, window.strides)
            # PyPTO does not know which tensors are one, and may store a result before another's loads.
            is_output = any(elements.data_ptr() == output.data_ptr() for output in outputs.values())
            if is_output and sum(len(output.ports) for output in self.signature.outputs) > 1:
                elements = elements.clone(memory_format=torch.contiguous_format)
            return elements.contiguous().view(window.shape)
        # Numbers travel as tensors, because PyPTO would compile the kernel anew for each value.
        if name in plan.constants:
            dtype = plan.tensors[name].dtype
            computed_in = "float32" if dtype in dispatch.LARGEST_FLOATS else dtype
            return self._full(window.shape, plan.constants[name], computed_in)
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
