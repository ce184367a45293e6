"""Run planned launches on torch tensors."""

import copy
import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import triton

from opreg.runtime import dispatch, torch_op

from ._arguments import Pointer
from ._descriptors import Matrices, checked_descriptor
from ._launches import Launch, Work
from ._machine import INTERPRETED, SIMT, Machine, compile_options
from ._prelude import OVERLAPPING, with_prelude

_Address = tuple[int, int, int]  # position among the arguments, index of the tensor, offset in bytes
_Described = tuple[int, int, Matrices]  # position among the arguments, index of the tensor, its layout


class Launcher(NamedTuple):
    """Runs one kind of call. As plain data, it can be rebuilt for other sizes, which share its `_Kernel`s."""

    # Each with its programs and arguments.
    launches: list[tuple["_Kernel", int, list[Any], list[_Address], list[_Described]]]
    scratch: list[tuple[Any, int, float | None]]  # dtype, size and fill
    device: Any
    programs: tuple[str, ...]  # as in `Work`

    def __call__(self, tensors: list[Any]) -> None:
        for dtype, size, fill in self.scratch:
            scratch = torch.empty(size, dtype=dtype, device=self.device)
            tensors.append(scratch if fill is None else scratch.fill_(fill))
        for kernel, programs, args, addresses, described in self.launches:
            args = args.copy()
            if kernel.replay is None:
                kernel.launch_through_triton(programs, args, addresses, described, tensors)
                continue
            for position, tensor, offset in addresses:
                args[position] = tensors[tensor].data_ptr() + offset
            for position, tensor, matrices in described:
                args[position] = kernel.descriptor(position, tensors[tensor], matrices)
            if programs > kernel.most_programs:
                programs = kernel.most_programs
            kernel.replay(programs, 1, 1, kernel.stream(), *kernel.binary, *args)

    def direct_calls(self) -> list[torch_op.DirectCall] | None:
        """The replays, if they need nothing of a call but its tensors' addresses."""
        calls = []
        for kernel, programs, args, addresses, described in self.launches:
            if kernel.replay is None or described or self.scratch:
                return None
            args = args.copy()
            for position, tensor, offset in addresses:
                args[position] = torch_op.Address(tensor, offset)
            head = min(programs, kernel.most_programs), 1, 1, torch_op.Asked(kernel.stream)
            calls.append(torch_op.DirectCall(kernel.replay, [*head, *kernel.binary, *args]))
        return calls


def launcher_of(plan: dispatch.Plan, work: Work, machine: Machine, device: Any) -> Launcher:
    dtypes = dtypes_of(plan, work)
    order = {name: k for k, name in enumerate(dtypes)}
    launches = []
    for launch in overlapped(work.launches) if machine.overlaps_launches else work.launches:
        args: list[Any] = []
        addresses, described = [], []
        for position, (name, arg) in enumerate(zip(launch.kernel.arg_names, launch.args, strict=True)):
            if isinstance(arg, Pointer):
                offset = _specialised(arg.offset * dtypes[arg.tensor].itemsize)
                addresses.append((position, order[arg.tensor], offset))
                args.append(None)
            elif isinstance(arg, Matrices):
                described.append((position, order[arg.origin.tensor], arg))
                args.append(None)
            elif "constexpr" in str(launch.kernel.fn.__annotations__.get(name)):
                args.append(dispatch.fixed(arg))
            else:
                args.append(_specialised(arg))
        launches.append((_Kernel(launch, machine, device), launch.programs, args, addresses, described))
    scratch = [(dtypes[name], size, fill) for name, (_, size, fill) in work.scratch.items()]
    return Launcher(launches, scratch, device, work.programs)


def overlapped(launches: Sequence[Launch]) -> Sequence[Launch]:
    """Each launch but the first starts early, which saves a short call a microsecond or two."""
    if len(launches) < 2 or any(launch.tiling.program == "cooperative" for launch in launches):
        return launches
    first, *later = (launch._replace(prelude=[*OVERLAPPING, *launch.prelude]) for launch in launches)
    return [first, *(launch._replace(options={**launch.options, "launch_pdl": True}) for launch in later)]


def dtypes_of(plan: dispatch.Plan, work: Work) -> dict[str, Any]:
    """Of the call's tensors, and then of the scratch."""
    dtypes = {name: getattr(torch, view.dtype) for name, view in plan.tensors.items()}
    return dtypes | {name: getattr(torch, scratch.dtype) for name, scratch in work.scratch.items()}


def kernel_of(launch: Launch, machine: Machine) -> Any:
    if machine.kind == "npu" and not (SIMT or INTERPRETED):
        return _for_any_alignment(launch.kernel)
    loads_first = machine.is_cuda and launch.tiling.loads_first
    return with_prelude(launch.kernel, tuple(launch.prelude), tuple(launch.unspecialised), loads_first)


@cache
def _for_any_alignment(kernel: Any) -> Any:
    """Triton would compile anew for an address or a size that 16 does not divide, which Ascend ignores.

    That kernel could overflow where the first did not, since the oldest compiler's plans vary.
    """
    return triton.jit(
        kernel.fn, do_not_specialize=kernel.do_not_specialize, do_not_specialize_on_alignment=kernel.arg_names
    )


def options_of(launch: Launch, machine: Machine) -> dict[str, Any]:
    options = compile_options(machine, launch.tiling.warps, launch.tiling.double_buffered)
    if machine.is_cuda and launch.tiling.registers:
        options["maxnreg"] = launch.tiling.registers
    return {name: dispatch.fixed(value) for name, value in {**options, **launch.options}.items()}


def _specialised(number: Any) -> Any:
    """Tie a traced integer to all that Triton compiles into a kernel about it."""
    if type(number) is tuple:
        return tuple(map(_specialised, number))
    if isinstance(number, dispatch.Size) and isinstance(number.value, int):
        dispatch.note(number == 1, number % 16 == 0, -(2**31) <= number < 2**31)
    return number


class _Kernel:
    """On CUDA, launches after the first replay what Triton compiled for it."""

    def __init__(self, launch: Launch, machine: Machine, device: Any) -> None:
        self.kernel = kernel_of(launch, machine)
        self.options, self.machine = options_of(launch, machine), machine
        self.most_programs = 2**63
        self.shares = 0  # of a row, if its programs must run at once
        if launch.tiling.program == "cooperative":
            self.shares = dispatch.fixed(launch.tiling.shares)
            self.options |= {"launch_cooperative_grid": True}
        self.replay: Callable[..., None] | None = None
        self.binary: Sequence[Any] = ()  # what `replay` takes between the stream and the kernel's arguments
        self.descriptor_fields: dict[int, dict[str, Any]] = {}  # by position, those that all calls share
        if machine.kind == "cuda":
            self.stream = partial(triton.runtime.driver.active.get_current_stream, device.index)

    def descriptor(self, position: int, tensor: Any, matrices: Matrices) -> Any:
        """For a replay: the fields of a `TensorDescriptor`, without the time that its checks take."""
        if (fields := self.descriptor_fields.get(position)) is None:
            return None
        base = _view(tensor, matrices.origin.offset) if matrices.origin.offset else tensor
        return SimpleNamespace(**fields, base=base, shape=matrices.shape, strides=matrices.strides)

    def launch_through_triton(
        self,
        programs: int,
        args: list[Any],
        addresses: Sequence[_Address],
        described: Sequence[_Described],
        tensors: Sequence[Any],
    ) -> None:
        for position, tensor, offset in addresses:
            args[position] = _view(tensors[tensor], offset // tensors[tensor].itemsize)
        for position, tensor, matrices in described:
            args[position] = checked_descriptor(_view(tensors[tensor], matrices.origin.offset), matrices)
            if args[position] is not None:
                fields = vars(args[position]).items()
                self.descriptor_fields[position] = {
                    k: v for k, v in fields if k not in ("base", "shape", "strides")
                }
        if self.shares:
            compiled = self.kernel.warmup(*args, grid=(1,), **self.options)
            room = self.machine.cores * _programs_per_core(compiled)
            self.most_programs = room - room % self.shares
        compiled = self.kernel[(min(programs, self.most_programs),)](*args, **self.options)
        if self.machine.kind == "cuda":
            # Triton's Python would add a quarter to a call's time, so note what it passes to its C launcher.
            passed: list[Any] = []
            recorder = copy.copy(compiled.run)
            recorder.launch = lambda *arguments: passed.extend(arguments)
            hooks = None, None, None
            recorder(1, 1, 1, None, compiled.function, compiled.packed_metadata, *hooks)
            self.binary, self.replay = passed[4:], compiled.run.launch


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
