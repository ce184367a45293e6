"""Launch an op's kernels on torch tensors."""

import copy
import ctypes
import importlib.util
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
import triton

from opreg.runtime import dispatch, torch_op

from ._arguments import Pointer, Scratch
from ._ascend import is_overflow
from ._fusion import Fused
from ._launches import Launch, Work
from ._machine import Machine, compile_options, machine_of
from ._schedule import NARROWEST


class _Replay(NamedTuple):
    """A compiled launch that lacks only its addresses."""

    run: Callable[..., None]
    args: list[Any]  # the grid, the stream, the binary, and then the kernel's own
    pointers: list[tuple[int, int, int]]  # position in `args`, index of the tensor, offset in bytes


class Operator:
    """One op. Making it also registers its `torch.ops` form.

    A family has the kernels of one step, for some variants. Its `call` chooses their tile for one plan, and
    that call's `work` gives the launches. A `Fused` among the families may run several steps as one.
    """

    def __init__(self, signature: dispatch.Signature, spec_digest: str, *families: Any) -> None:
        self.signature = signature
        # By variant and then by step: the family, and its tiles for each architecture.
        self.by_variant: dict[str, dict[int, tuple[Any, Mapping[str, tuple[int, ...]]]]] = {}
        self.fused = [family for family in families if isinstance(family, Fused)]
        for family in (family for family in families if not isinstance(family, Fused)):
            for keys, tiles in family.tiles.items():
                for key in keys.split(" "):
                    self.by_variant.setdefault(key, {})[family.step] = family, tiles
        # By variant and step, the budgets in force since this board's compiler overflowed.
        self.halved: dict[tuple[str, int], tuple[int, ...]] = {}
        self.function = torch_op.TorchOp(signature, spec_digest, self._prepare)

    def family(self, variant: str, machine: Machine, step: int = 0) -> Any:
        """The kernels that serve a variant here. CUDA's own are in a module apart."""
        family, _ = self.by_variant[variant][step]
        if machine.kind == machine.arch == "cuda":
            first = next(iter(family.programs.values()))[0]
            fields = dict(_cuda_kernels(self.signature.name).get(first.__name__, {}))
            if torch.are_deterministic_algorithms_enabled():
                fields.pop("atomic", None)
            return family._replace(**fields)
        return family

    def program_name(self, step: int, program: str) -> str:
        return f"step {step + 1} {program}" if self.signature.steps else program

    def call(
        self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None, step: int = 0
    ) -> Any:
        """`plan` is the step's own."""
        _, tiles = self.by_variant[plan.variant][step]
        budgets = budgets or self.halved.get((plan.variant, step)) or tiles.get(machine.arch, ())
        return self.family(plan.variant, machine, step).call(self.signature, plan, machine, budgets)

    def fitting_call(self, plan: dispatch.Plan, machine: Machine, step: int = 0) -> Any:
        """On a board, all its kernels are compiled before any runs, and an overflow halves their tile."""
        call = self.call(plan, machine, step=step)
        while machine.kind == "npu" and not call.needs_dense_rows:
            try:
                _compile(call.work(), plan, machine)
                break
            except Exception as error:
                layout, smaller = call.tiling.layout, dict(call.budgets)
                if not is_overflow(error) or not call.tiling.double_buffered:
                    raise
                if smaller.get(layout, 0) < 2 * NARROWEST:
                    raise
                smaller[layout] //= 2
            self.halved[plan.variant, step] = tuple(smaller.values())
            call = self.call(plan, machine, step=step)
        return call

    def calls(
        self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None
    ) -> dict[int, Any]:
        """By step, for those that have work to do."""
        steps = dispatch.step_plans(self.signature, plan)
        return {step: self.call(own, machine, budgets, step) for step, own in steps}

    def work(self, plan: dispatch.Plan, machine: Machine, budgets: Sequence[int] | None = None) -> Work:
        return self._joined(self.calls(plan, machine, budgets))

    def _joined(self, calls: Mapping[int, Any], may_fuse: bool = True) -> Work:
        """Each step's launches in turn, with the temporaries between the steps."""
        launches: list[Launch] = []
        scratch: dict[str, Scratch] = {}
        for step, call in calls.items():
            for name, dtype, _ in self.signature.steps[step].temporaries if self.signature.steps else ():
                scratch[name] = Scratch(dtype, math.prod(call.plan.tensors[name].shape))
            work = call.work()
            launches += work.launches
            scratch |= work.scratch
        for fused in self.fused if may_fuse else ():
            if fused.members.keys() >= calls.keys() and (launch := fused.launch(calls)):
                launches = [launch]
                break
        if self.signature.batch_invariant and any(call.machine.kind == "cuda" for call in calls.values()):
            # Which products fuse with a sum follows from how threads share a tile, and so from the batch.
            launches = [
                each._replace(options={**each.options, "enable_fp_fusion": False}) for each in launches
            ]
        programs = tuple(self.program_name(step, call.tiling.program) for step, call in calls.items())
        return Work(launches, scratch, programs)

    def _prepare(self, plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        for_cuda = _cuda_kernels(self.signature.name) if machine_of(device).kind == "cuda" else {}
        if not any("atomic" in fields for fields in for_cuda.values()):
            return self._launcher(plan, device)
        # PyTorch's switch is no part of the key of a prepared call, so each launch looks at it.
        launcher_for = cache(lambda _is_deterministic: self._launcher(plan, device))
        return lambda tensors: launcher_for(torch.are_deterministic_algorithms_enabled())(tensors)

    def _launcher(self, plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        machine = machine_of(device)
        steps = dispatch.step_plans(self.signature, plan)
        calls = {step: self.fitting_call(own, machine, step) for step, own in steps}
        if any(call.needs_dense_rows for call in calls.values()):
            return self._through_copies(plan, device)
        work = self._joined(calls)
        if machine.kind == "npu" and len(work.launches) < len(calls):
            try:
                _compile(work, plan, machine)
            except Exception as error:
                if not is_overflow(error):
                    raise
                work = self._joined(calls, may_fuse=False)
        return Launcher(plan, work, machine, device).run

    def _through_copies(self, plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        """For a bounded row that is too long for Ascend to hold with gaps in it, and has no other program."""
        if self.signature.updated:
            raise ValueError("a row this long must be dense to be updated in place; pass contiguous tensors")
        views = {
            name: v._replace(strides=dispatch.dense_strides(v.shape)) for name, v in plan.tensors.items()
        }
        inputs = [plan.constants.get(operand.name, views[operand.name]) for operand in self.signature.inputs]
        attrs = {attribute.name: plan.scalars[attribute.name] for attribute in self.signature.attrs}
        dense = dispatch.bind(self.signature, inputs, attrs, contiguous=True)._replace(
            constants=plan.constants
        )
        machine, count = machine_of(device), len(inputs)
        launcher = Launcher(dense, self._joined({0: self.fitting_call(dense, machine)}), machine, device)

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
    return {**compile_options(machine, launch.tiling.warps, launch.tiling.double_buffered), **launch.options}


def _compile(work: Work, plan: dispatch.Plan, machine: Machine) -> None:
    """Triton takes a dtype in place of a tensor, and keeps the binary for the launch."""
    dtypes = {name: getattr(torch, view.dtype) for name, view in plan.tensors.items()}
    dtypes |= {name: getattr(torch, scratch.dtype) for name, scratch in work.scratch.items()}
    for launch in work.launches:
        args = [dtypes[arg.tensor] if isinstance(arg, Pointer) else arg for arg in launch.args]
        launch.kernel.warmup(*args, grid=(launch.programs,), **_options(launch, machine))


@cache
def _cuda_kernels(op_name: str) -> Mapping[str, Any]:
    """The fields of each family that differ on CUDA, by the name of its first kernel."""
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
    return tensor.as_strided((max(last + 1 - offset, 0),), (1,), tensor.storage_offset() + offset)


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
