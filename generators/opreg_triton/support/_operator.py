"""Launch an op's kernels on torch tensors."""

import copy
import ctypes
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
import triton

from opreg.runtime import dispatch, torch_op

from ._arguments import Pointer
from ._ascend import is_overflow
from ._axes import Axes
from ._launches import Call, Family, Launch, Work
from ._machine import Machine, compile_options, machine_of
from ._schedule import NARROWEST


class _Replay(NamedTuple):
    """A compiled launch that lacks only its addresses."""

    run: Callable[..., None]
    args: list[Any]  # the grid, the stream, the binary, and then the kernel's own
    pointers: list[tuple[int, int, int]]  # position in `args`, index of the tensor, offset in bytes


class Operator:
    """One op. Making it also registers its `torch.ops` form."""

    def __init__(self, signature: dispatch.Signature, spec_digest: str, *families: Family) -> None:
        self.signature, self.axes = signature, Axes(signature)
        self.by_dtypes = {
            label: (family, tiles)
            for family in families
            for labels, tiles in family.tiles.items()
            for label in labels.split(" ")
        }
        # By dtypes, the budgets that replace the planned ones since this board's compiler overflowed.
        self.halved: dict[str, tuple[int, ...]] = {}
        self.function = torch_op.TorchOp(signature, spec_digest, self._prepare)

    def family(self, dtypes: Mapping[str, str], machine: Machine) -> Family:
        """The kernels that serve these dtypes here. CUDA's own are in a module apart."""
        family, _ = self.by_dtypes["-".join(dtypes.values())]
        if machine.kind == machine.arch == "cuda":
            return family._replace(**_cuda_kernels(self.signature.name).get(family.held.__name__, {}))
        return family

    def call(self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None) -> Call:
        label = "-".join(plan.dtypes.values())
        _, tiles = self.by_dtypes[label]
        budgets = budgets or self.halved.get(label) or tiles.get(machine.arch, (0, 0, 0))
        return Call(self.axes, self.family(plan.dtypes, machine), plan, machine, budgets)

    def fitting_call(self, plan: dispatch.Plan, machine: Machine) -> Call:
        """On a board, all its kernels are compiled before any runs, and an overflow halves their tile."""
        call = self.call(plan, machine)
        while machine.kind == "npu" and not call.needs_dense_rows:
            try:
                _compile(call)
                break
            except Exception as error:
                layout, smaller = call.tiling.layout, dict(call.budgets)
                smaller[layout] //= 2
                if not is_overflow(error) or smaller[layout] < NARROWEST or not call.tiling.double_buffered:
                    raise
            self.halved["-".join(plan.dtypes.values())] = tuple(smaller.values())
            call = self.call(plan, machine)
        return call

    def work(self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None) -> Work:
        return Work([], {}) if plan.empty else self.call(plan, machine, budgets).work()

    def _prepare(self, plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        machine = machine_of(device)
        call = None if plan.empty else self.fitting_call(plan, machine)
        if call and call.needs_dense_rows:
            return self._through_copies(plan, device)
        return Launcher(plan, call.work() if call else Work([], {}), machine, device).run

    def _through_copies(self, plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        """For a bounded row that is too long for Ascend to hold with gaps in it, and has no other program."""
        views = {
            name: v._replace(strides=dispatch.dense_strides(v.shape)) for name, v in plan.tensors.items()
        }
        inputs = [plan.constants.get(operand.name, views[operand.name]) for operand in self.signature.inputs]
        attrs = {attribute.name: plan.scalars[attribute.name] for attribute in self.signature.attrs}
        dense = dispatch.bind(self.signature, inputs, attrs, contiguous=True)._replace(
            constants=plan.constants
        )
        machine, count = machine_of(device), len(inputs)
        launcher = Launcher(dense, self.fitting_call(dense, machine).work(), machine, device)

        def launch(tensors: list[Any]) -> None:
            # Clones are aligned as well, which a replayed launch counts on.
            copies = [
                t.detach().clone(memory_format=torch.contiguous_format) if isinstance(t, torch.Tensor) else t
                for t in tensors
            ]
            launcher.run(list(copies))
            for output, result in zip(tensors[count:], copies[count:], strict=True):
                output.detach().copy_(result)

        return launch


class Launcher:
    """Runs one kind of call. On CUDA, calls after the first replay what Triton compiled for it."""

    def __init__(self, plan: dispatch.Plan, work: Work, machine: Machine, device: Any) -> None:
        self.work, self.machine, self.device = work, machine, device
        self.order = {name: k for k, name in enumerate((*plan.tensors, *work.scratch))}
        self.replays: list[_Replay] = []
        if machine.kind == "cuda":
            self.current_stream = partial(triton.runtime.driver.active.get_current_stream, device.index)

    def run(self, tensors: list[Any]) -> None:
        for dtype, size, fill in self.work.scratch.values():
            scratch = torch.empty(size, dtype=getattr(torch, dtype), device=self.device)
            tensors.append(scratch if fill is None else scratch.fill_(fill))
        if not self.replays:
            self._launch_through_triton(tensors)
            return
        stream = self.current_stream()
        for run, args, pointers in self.replays:
            args = args.copy()
            args[3] = stream
            for position, tensor, offset in pointers:
                args[position] = tensors[tensor].data_ptr() + offset
            run(*args)

    def _launch_through_triton(self, tensors: Sequence[Any]) -> None:
        replays = []
        for planned in self.work.launches:
            launch, options = planned, _options(planned, self.machine)
            args = [
                _view(tensors[self.order[a.tensor]], a.offset) if isinstance(a, Pointer) else a
                for a in launch.args
            ]
            if launch.tiling.program == "cooperative":
                options |= {"launch_cooperative_grid": True, "maxnreg": launch.tiling.registers}
                compiled = launch.kernel.warmup(*args, grid=(1,), **options)
                room = self.machine.cores * _programs_per_core(compiled)
                launch = launch._replace(programs=min(launch.programs, room - room % launch.tiling.shares))
            compiled = launch.kernel[(launch.programs,)](*args, **options)
            if self.machine.kind == "cuda":
                replays.append(_replay(launch, compiled, self.order, tensors))
        self.replays = replays


def _options(launch: Launch, machine: Machine) -> dict[str, Any]:
    return compile_options(machine, launch.tiling.warps, launch.tiling.double_buffered)


def _compile(call: Call) -> None:
    """Triton takes a dtype in place of a tensor, and keeps the binary for the launch."""
    work = call.work()
    dtypes = {name: getattr(torch, view.dtype) for name, view in call.plan.tensors.items()}
    dtypes |= {name: getattr(torch, scratch.dtype) for name, scratch in work.scratch.items()}
    for launch in work.launches:
        args = [dtypes[arg.tensor] if isinstance(arg, Pointer) else arg for arg in launch.args]
        launch.kernel.warmup(*args, grid=(launch.programs,), **_options(launch, call.machine))


@cache
def _cuda_kernels(op_name: str) -> Mapping[str, Any]:
    """The fields of each family that differ on CUDA, by the name of its held kernel."""
    module = f"{__package__}._cuda.{op_name}"
    return importlib.import_module(module).KERNELS if importlib.util.find_spec(module) else {}


def _programs_per_core(compiled: Any) -> int:
    """How many programs of a compiled kernel one multiprocessor runs at once."""
    compiled._init_handles()
    count, threads = ctypes.c_int(), 32 * compiled.metadata.num_warps
    status = ctypes.CDLL("libcuda.so.1").cuOccupancyMaxActiveBlocksPerMultiprocessor(
        ctypes.byref(count),
        ctypes.c_void_p(compiled.function),
        threads,
        ctypes.c_size_t(compiled.metadata.shared),
    )
    if status:
        raise RuntimeError(f"CUDA gave error {status} for the occupancy of {compiled.name}")
    return count.value


def _view(tensor: Any, offset: int) -> Any:
    """The tensor's memory from `offset` to its last element."""
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((last + 1 - offset,), (1,), tensor.storage_offset() + offset)


def _replay(launch: Launch, compiled: Any, order: dict[str, int], tensors: Sequence[Any]) -> _Replay:
    """Triton's Python would add a quarter to a call's time, so note what it passes to its C launcher."""
    args: list[Any] = []
    recorder = copy.copy(compiled.run)
    recorder.launch = lambda *passed: args.extend(passed)
    hooks = None, None, None
    recorder(launch.programs, 1, 1, None, compiled.function, compiled.packed_metadata, *hooks, *launch.args)
    pointers = [
        (position, order[arg.tensor], arg.offset * tensors[order[arg.tensor]].itemsize)
        for position, arg in enumerate(args)
        if isinstance(arg, Pointer)
    ]
    return _Replay(compiled.run.launch, args, pointers)
