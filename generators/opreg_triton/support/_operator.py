"""Call an op's kernels on torch tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import triton
from torch.autograd import forward_ad

from opreg.runtime import dispatch

from . import _torch_op
from ._launches import MAIL, Kernels, Launch, Pointer, Work, work_for
from ._machine import Machine, compile_options, machine_of

_REMEMBERED_CALLS = 1024
_PLAIN = frozenset([torch.Tensor, torch.nn.Parameter])


class _Replay(NamedTuple):
    """A compiled launch that lacks only its addresses."""

    run: Callable[..., None]
    args: list[Any]  # the grid, the stream, the binary, and then the kernel's own
    pointers: list[tuple[int, int, int]]  # position in `args`, index of the tensor, offset in bytes


class _Prepared(NamedTuple):
    """All that follows from a call's shapes, strides, dtypes and attributes."""

    plan: dispatch.Plan
    work: Work
    device: Any
    machine: Machine
    outputs: list[tuple[tuple[int, ...], tuple[int, ...], Any]]
    replays: list[_Replay]


class Operator:
    """One op. Making it also registers `torch.ops.opreg.NAME`."""

    def __init__(self, signature: dispatch.Signature, *kernels: Kernels) -> None:
        self.signature = signature
        self.by_dtypes = {
            label: (group, budgets)
            for group in kernels
            for labels, budgets in group.budgets.items()
            for label in labels.split(" ")
        }
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}
        self._torch_op = _torch_op.register(signature, self._run)

    def __call__(self, inputs: Sequence[Any], attrs: Sequence[Any], out: Any) -> Any:
        if torch.compiler.is_compiling() or _needs_dispatcher(inputs):
            return _torch_op.call(self._torch_op, self.signature, inputs, attrs, out)
        return self._run(inputs, attrs, out)

    def work(self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None) -> Work:
        kernels, by_arch = self.by_dtypes["-".join(plan.dtypes.values())]
        if plan.empty:
            return Work([], {})
        outputs = [output.name for output in self.signature.outputs]
        return work_for(kernels, plan, outputs, machine, budgets or by_arch.get(machine.arch, (0, 0, 0)))

    def _run(self, inputs: Sequence[Any], attrs: Sequence[Any], out: Any = None) -> Any:
        outputs = () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        if forward_ad._current_level >= 0:
            _torch_op.refuse_tangents(self.signature, inputs)
        # `repr` tells 0.0 from -0.0. Triton compiles for the alignment of an address.
        key = (
            repr(attrs),
            *[
                (t.shape, t.stride(), t.dtype, t.device, t.data_ptr() & 15)
                if isinstance(t, torch.Tensor)
                else repr(t)
                for t in (*inputs, *outputs)
            ],
        )
        prepared = self._prepared.get(key)
        if prepared is None:
            if len(self._prepared) >= _REMEMBERED_CALLS:
                self._prepared.clear()
            prepared = self._prepared[key] = self._prepare(inputs, attrs, None if out is None else outputs)
        device = prepared.device

        if out is None:
            outputs = tuple(
                [torch.empty_strided(n, s, dtype=d, device=device) for n, s, d in prepared.outputs]
            )
        else:
            self._claim(prepared.plan, inputs, outputs)
        tensors = [*inputs, *outputs]
        for name, (dtype, size) in prepared.work.scratch.items():
            allocate = torch.zeros if name == MAIL else torch.empty
            tensors.append(allocate(size, dtype=getattr(torch, dtype), device=device))

        if prepared.replays and device.index == torch.cuda.current_device():
            stream = triton.runtime.driver.active.get_current_stream(device.index)
            for run, args, pointers in prepared.replays:
                args = args.copy()
                args[3] = stream
                for position, tensor, offset in pointers:
                    args[position] = tensors[tensor].data_ptr() + offset
                run(*args)
        elif device.type == "cpu":
            _launch(prepared, tensors)
        else:
            # Triton launches on the current stream of the current device.
            with getattr(torch, device.type).device(device):
                _launch(prepared, tensors)
        return outputs if len(outputs) > 1 else outputs[0]

    def _prepare(
        self, inputs: Sequence[Any], attrs: Sequence[Any], outputs: Sequence[Any] | None
    ) -> _Prepared:
        plan, device = _torch_op.bind(self.signature, inputs, attrs, outputs)
        try:
            machine = machine_of(device)
        except ValueError as error:
            raise ValueError(f"{self.signature.name}: {error}") from None
        # A number is passed by value, so it is rounded here to what a tensor would hold.
        dtypes = {name: getattr(torch, view.dtype) for name, view in plan.tensors.items()}
        constants = {
            n: torch.tensor(v, dtype=dtypes[n], device="cpu").item() for n, v in plan.constants.items()
        }
        work = self.work(plan._replace(constants=constants), machine)
        views = [(*plan.tensors[output.name][1:], dtypes[output.name]) for output in self.signature.outputs]
        return _Prepared(plan, work, device, machine, views, [])

    def _claim(self, plan: dispatch.Plan, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Check that the caller's own outputs may be written, and tell autograd that they change."""
        if torch.is_grad_enabled() and any(output.requires_grad for output in outputs):
            raise _torch_op.no_gradient(self.signature)
        named = zip(plan.tensors, (*inputs, *outputs), strict=True)
        addresses = {name: tensor.data_ptr() for name, tensor in named if isinstance(tensor, torch.Tensor)}
        dispatch.check_overlap(self.signature, plan, addresses)
        torch.autograd.graph.increment_version(outputs)


def _needs_dispatcher(inputs: Sequence[Any]) -> bool:
    """Whether the call must go through PyTorch: for autograd, or for a tensor that has no plain memory."""
    for value in inputs:
        if isinstance(value, torch.Tensor) and (
            type(value) not in _PLAIN or value.is_meta or (value.requires_grad and torch.is_grad_enabled())
        ):
            return True
    return False


def _launch(prepared: _Prepared, tensors: Sequence[Any]) -> None:
    """Launch through Triton, which compiles what it lacks. On CUDA, later calls replay the result."""
    order = {name: k for k, name in enumerate((*prepared.plan.tensors, *prepared.work.scratch))}
    replays = []
    for launch in prepared.work.launches:
        args = [
            _view(tensors[order[a.tensor]], a.offset) if isinstance(a, Pointer) else a for a in launch.args
        ]
        compiled = launch.kernel[(launch.programs,)](
            *args, **compile_options(prepared.machine, launch.tiling.warps)
        )
        if prepared.machine.kind == "cuda":
            replays.append(_replay(launch, compiled, order, tensors))
    prepared.replays[:] = replays


def _view(tensor: Any, offset: int) -> Any:
    """The tensor's memory from `offset` to its last element."""
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((last + 1 - offset,), (1,), tensor.storage_offset() + offset)


def _replay(launch: Launch, compiled: Any, order: dict[str, int], tensors: Sequence[Any]) -> _Replay:
    """Calls the binary's launcher as TorchInductor does. Triton's own hooks would add a fifth to the time."""
    head = [launch.programs, 1, 1, None, compiled.function, compiled.packed_metadata, None, None, None]
    pointers = [
        (position, order[arg.tensor], arg.offset * tensors[order[arg.tensor]].itemsize)
        for position, arg in enumerate(launch.args, len(head))
        if isinstance(arg, Pointer)
    ]
    return _Replay(compiled.run, [*head, *launch.args], pointers)
