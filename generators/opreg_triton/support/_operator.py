"""Launch an op's kernels on torch tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import triton

from opreg.runtime import dispatch, torch_op

from ._launches import MAIL, Kernels, Launch, Pointer, Work, work_for
from ._machine import Machine, compile_options, machine_of


class _Replay(NamedTuple):
    """A compiled launch that lacks only its addresses."""

    run: Callable[..., None]
    args: list[Any]  # the grid, the stream, the binary, and then the kernel's own
    pointers: list[tuple[int, int, int]]  # position in `args`, index of the tensor, offset in bytes


class Operator:
    """One op. Making it also registers its `torch.ops` form."""

    def __init__(self, signature: dispatch.Signature, spec_digest: str, *kernels: Kernels) -> None:
        self.signature = signature
        self.by_dtypes = {
            label: (group, budgets)
            for group in kernels
            for labels, budgets in group.budgets.items()
            for label in labels.split(" ")
        }
        self.function = torch_op.TorchOp(signature, spec_digest, self._prepare)

    def work(self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None) -> Work:
        kernels, by_arch = self.by_dtypes["-".join(plan.dtypes.values())]
        if plan.empty:
            return Work([], {})
        outputs = [output.name for output in self.signature.outputs]
        return work_for(kernels, plan, outputs, machine, budgets or by_arch.get(machine.arch, (0, 0, 0)))

    def _prepare(self, plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        machine = machine_of(device)
        return _Launcher(plan, self.work(plan, machine), machine, device).launch


class _Launcher:
    """Runs one kind of call. On CUDA, calls after the first replay what Triton compiled for it."""

    def __init__(self, plan: dispatch.Plan, work: Work, machine: Machine, device: Any) -> None:
        self.work, self.machine, self.device = work, machine, device
        self.order = {name: k for k, name in enumerate((*plan.tensors, *work.scratch))}
        self.replays: list[_Replay] = []

    def launch(self, tensors: list[Any]) -> None:
        for name, (dtype, size) in self.work.scratch.items():
            allocate = torch.zeros if name == MAIL else torch.empty
            tensors.append(allocate(size, dtype=getattr(torch, dtype), device=self.device))
        if not self.replays:
            self._launch_through_triton(tensors)
            return
        stream = triton.runtime.driver.active.get_current_stream(self.device.index)
        for run, args, pointers in self.replays:
            args = args.copy()
            args[3] = stream
            for position, tensor, offset in pointers:
                args[position] = tensors[tensor].data_ptr() + offset
            run(*args)

    def _launch_through_triton(self, tensors: Sequence[Any]) -> None:
        replays = []
        for launch in self.work.launches:
            args = [
                _view(tensors[self.order[a.tensor]], a.offset) if isinstance(a, Pointer) else a
                for a in launch.args
            ]
            compiled = launch.kernel[(launch.programs,)](
                *args, **compile_options(self.machine, launch.tiling.warps)
            )
            if self.machine.kind == "cuda":
                replays.append(_replay(launch, compiled, self.order, tensors))
        self.replays = replays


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
