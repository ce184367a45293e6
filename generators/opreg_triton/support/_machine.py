"""Where kernels run, and under which schedule. The environment is read once, at import."""

import os
from functools import cache
from typing import Any, NamedTuple

import triton
import triton.language as tl

from ._ascend import launch_options

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
# triton-ascend installs as `triton` too. It has `extra.ascend`, or `extra.cann` in newer releases.
FOR_CUDA = not (INTERPRETED or hasattr(tl.extra, "ascend") or hasattr(tl.extra, "cann"))
SCHEDULE = os.environ.get("OPREG_SCHEDULE") or ("cuda" if FOR_CUDA else "ascend")
SIMT = os.environ.get("OPREG_SIMT") == "1"

if SCHEDULE not in ("ascend", "cuda"):
    raise ValueError(f"OPREG_SCHEDULE is {SCHEDULE}, but must be ascend or cuda")


class Machine(NamedTuple):
    kind: str  # torch's device type
    arch: str  # "cuda", or the Ascend architecture whose tiles are used: "a2a3" or "a5"
    cores: int  # vector cores, or multiprocessors
    shared_memory: int = 227 * 1024  # on CUDA, the bytes that one program may have
    overlaps_launches: bool = False  # on CUDA, one may start before the last has ended

    @property
    def is_cuda(self) -> bool:
        """A GPU under its own schedule, and not the interpreter or a trial of Ascend's."""
        return self.kind == self.arch == "cuda"

    @property
    def has_slices(self) -> bool:
        """Whether a tile may be sliced, and have a length that is no power of two. Not on threads."""
        return self.kind != "cuda" and not SIMT


@cache
def machine_of(device: Any) -> Machine:
    kind = "cpu" if INTERPRETED else "cuda" if FOR_CUDA else "npu"
    if device.type != kind:
        message = f"the tensors are on {device}, but this Triton runs kernels on {kind}"
        if device.type == "cpu":
            message += ". With opreg installed, start Python with TRITON_INTERPRET=1 to run them on the CPU"
        raise ValueError(message)
    if kind == "npu" and SCHEDULE == "cuda":  # each core would stop after one of its tiles
        raise ValueError("OPREG_SCHEDULE is cuda, but a board runs only Ascend's schedule. Unset it")
    arch = "cuda" if SCHEDULE == "cuda" else "a2a3"
    if kind == "cpu":
        _mend_interpreter()
        return Machine(kind, arch, 5)  # so few that small tests loop over tiles, yet split 2 x 2 rows
    driver = triton.runtime.driver.active
    properties = driver.utils.get_device_properties(device.index)
    if kind == "cuda":
        cores = properties["multiprocessor_count"] if arch == "cuda" else 40
        overlaps_launches = arch == "cuda" and driver.get_current_target().arch >= 90
        return Machine(kind, arch, cores, properties["max_shared_mem"], overlaps_launches)
    is_a5 = driver.get_current_target().arch.startswith(("Ascend950", "Ascend910_95"))
    return Machine(kind, "a5" if is_a5 else "a2a3", properties["num_vectorcore"])


def _mend_interpreter() -> None:
    try:
        from opreg_triton.ascend import interpreter
    except ModuleNotFoundError as error:
        raise RuntimeError(
            "with TRITON_INTERPRET=1 these kernels need opreg, which mends the interpreter's bfloat16, loops "
            "and NaN. Install opreg, or unset the variable and pass tensors that are on a device."
        ) from error
    interpreter.install()


def compile_options(machine: Machine, warps: int, double_buffered: bool) -> dict[str, Any]:
    if machine.kind == "cuda":
        return {"num_warps": warps, "enable_reflect_ftz": False}  # libdevice would flush subnormals
    return launch_options(machine.arch, double_buffered, SIMT)
