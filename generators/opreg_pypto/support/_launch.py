"""The host's side of a call: choose the kernels, and hand them their tensors."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pypto
import torch

from opreg.runtime import dispatch, torch_op

from ._capture import refuse_capture
from ._forms import Form, Tiling, power_of_two, view_of_shares
from ._layouts import POSITIONS, Layout, Window, arrange, stages_for
from ._matrices import with_room

_boards_used: set[Any] = set()


class WouldCopy(ValueError):
    """A tensor that is updated by index has strides that a kernel cannot take."""


class Stage(NamedTuple):
    """A kernel, and the names of its tensors."""

    kernel: Callable[..., None]
    tensors: str
    by_one: tuple[int, ...] | None = None  # in place of the layout's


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
    targets: Stage | None = None  # before a scatter: the row that each element goes to, or -1
    empty: Mapping[int, Sequence[Stage]] = {}  # what runs if this reduced axis is empty; or else `combine`
    reads_values: bool = False  # its offsets or its loops' bounds come from a tensor


def bind(signature: dispatch.Signature, spec_digest: str, *kernels: Kernels) -> torch_op.TorchOp:
    return torch_op.TorchOp(signature, spec_digest, partial(_prepare, signature, kernels))


def _prepare(
    signature: dispatch.Signature, kernels: Sequence[Kernels], plan: dispatch.Plan, device: Any
) -> torch_op.Launch:
    if device.type == "npu":
        _keep_to_one_board(device)
    fitting = [each for each in kernels if plan.variant in each.variants.split(" ")]
    if not fitting:
        raise TypeError(f"there is no PyPTO program for {plan.variant}")
    calls = [
        Call([each for each in fitting if each.step == number], own, _written(signature, number), device)
        for number, own in dispatch.step_plans(signature, plan)
    ]
    updated = {
        signature.outputs[new].name: signature.inputs[old].name for new, old in signature.updated.items()
    }
    for call in calls:
        for window in map(call.windows.__getitem__, call.layout.tables):
            name = updated.get(str(window.tensor), str(window.tensor))
            if name in updated.values() and not window.is_dense:
                raise WouldCopy(
                    f"PyPTO takes contiguous rows, and would have to copy `{name}`, which "
                    f"has the strides {plan.tensors[name].strides}; keep it contiguous"
                )
    views = {name: view for call in calls for name, view in call.plan.tensors.items()}
    has_one_result = sum(len(output.ports) for output in signature.outputs) == 1
    reads_values = any(call.kernels.reads_values for call in calls)

    def allocate(name: str) -> torch.Tensor:
        dtype, shape, strides = views[name]
        return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)

    def launch(arguments: Sequence[Any]) -> None:
        # Given CPU tensors, PyPTO runs its cost model and leaves the outputs unwritten.
        if device.type != "npu" and not pypto.get_verify_options()["enable_pass_verify"]:
            raise ValueError(
                f"{signature.name}: the tensors are on {device}, but a PyPTO program needs an NPU"
            )
        if reads_values:
            refuse_capture(device)
        named = zip(plan.tensors, arguments, strict=True)
        tensors = {name: tensor.detach() for name, tensor in named if isinstance(tensor, torch.Tensor)}
        if not has_one_result:
            # PyPTO does not know which tensors are one, and may store a result before another's loads.
            written = {tensors[output.name].data_ptr() for output in signature.outputs if not output.updates}
            for name in [operand.name for operand in signature.inputs if operand.name in tensors]:
                if tensors[name].numel() and tensors[name].data_ptr() in written:
                    tensors[name] = allocate(name).copy_(tensors[name])
        tensors |= {name: allocate(name) for name in views if name not in plan.tensors}
        for call in calls:
            call(tensors)

    return launch


def _keep_to_one_board(device: Any) -> None:
    """PyPTO makes its streams and maps the cores' registers once, on the device of its first launch."""
    if others := _boards_used - {device}:
        raise ValueError(
            f"the tensors are on {device}, but PyPTO serves one NPU in a process, and has {others.pop()}; "
            "start a process for each"
        )
    _boards_used.add(device)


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
        self.form = self.layout.form(self.extents, chosen.tiling, can_split=bool(chosen.split))
        self.windows = {name: arrangement.window(name, plan) for name in chosen.layout.spans}
        self.scalars = plan.scalars | arrangement.strides(plan)
        self.stages = stages_for(chosen, self.extents, self.form.shares)
        takes_empty = any(not self.extents[axis] for axis in chosen.empty)
        self.has_shares = bool(chosen.split or chosen.combine) and not takes_empty

    def __call__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        needed = dict.fromkeys(name for stage in self.stages for name in stage.tensors.split())
        arguments = {name: self._argument(name, tensors) for name in needed}
        for name in arguments.keys() & self.layout.multiplied:
            extents, view = (self.layout.matrix(name, sizes, 1) for sizes in (self.extents, self.form.view))
            arguments[name] = with_room(arguments[name], extents, view)
        for stage in self.stages:
            self.run(stage, {name: arguments[name] for name in stage.tensors.split()})
        for name in self.written & arguments.keys():
            window = self.windows[name]
            if not window.is_dense:
                _elements(window, tensors).copy_(arguments[name].view(window.sizes))

    def run(self, stage: Stage, tensors: Mapping[str, torch.Tensor]) -> None:
        """PyPTO compiles the kernel once for each set of dtypes and of the arguments that are no tensors."""
        form, layout = self.form_of(stage), self.layout
        fixed: list[Any] = [self.windows[name].spans for name in tensors if name in layout.broadcasting]
        for name in tensors:
            if name in layout.tables and name not in self.written:
                fixed.append(power_of_two(tensors[name].shape[layout.dims(name).index(None)]))
        if self.has_shares and next(iter(tensors)) in self.kernels.temporaries:  # those it reads come first
            fixed.append(view_of_shares(form.shares))
        stage.kernel(*tensors.values(), form.view, form.tile, *fixed)

    def form_of(self, stage: Stage) -> Form:
        if stage.by_one is None:
            return self.form
        return self.layout._replace(by_one=stage.by_one).form(self.extents, self.kernels.tiling, False)

    def _argument(self, name: str, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
        plan, layout, window = self.plan, self.layout, self.windows[name]
        if window.tensor in tensors:
            elements = _elements(window, tensors)
            if name in self.written and not window.is_dense and name not in layout.tables:
                return elements.new_empty(window.shape)
            return elements.contiguous().view(window.shape)
        # Numbers travel as tensors, because PyPTO would compile the kernel anew for each value.
        if window.tensor:
            dtype = plan.tensors[window.tensor].dtype
            computed_in = "float32" if dtype in dispatch.LARGEST_FLOATS else dtype
            return self._full(window.shape, plan.constants[window.tensor], computed_in)
        if name in self.kernels.scalars:
            return self._full(
                window.shape, self.scalars[layout.ports.get(name, name)], self.kernels.scalars[name]
            )
        starts = [table.start for table in layout.tables.values()]
        if layout.ports.get(name, name) in (*plan.ports, *starts, POSITIONS):
            return self._index(window)
        if name in self.kernels.temporaries:
            dtype, identity = self.kernels.temporaries[name]
            shape = list(window.shape)
            if self.has_shares and layout.reduced is not None:
                shape[layout.reduced] = self.form.shares
            return self._full(shape, identity, dtype)
        return self._full(window.shape, 0, "int8")  # only its shape is read

    def _index(self, window: Window) -> torch.Tensor:
        """An index's stride along an axis is what a step there adds to it."""
        index = torch.zeros((), dtype=torch.int32, device=self.device)
        for size, stride in zip(window.sizes, window.strides, strict=True):
            index = index[..., None] + torch.arange(size, dtype=torch.int32, device=self.device) * stride
        return index.view(window.shape)

    def _full(self, shape: Sequence[int], value: float, dtype: str) -> torch.Tensor:
        number = torch.tensor(value, dtype=getattr(torch, dtype), device="cpu")  # `full` raises on overflow
        return torch.full(tuple(shape), number.item(), dtype=number.dtype, device=self.device)


def _elements(window: Window, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
    tensor = tensors[str(window.tensor)]
    return tensor.as_strided(window.sizes, window.strides, tensor.storage_offset() + window.offset)
