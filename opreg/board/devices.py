"""Choose the device of this process: a board, a GPU, or the CPU routes."""

import importlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from opreg.errors import ToolchainError


class DeviceError(ToolchainError):
    """The device that was asked for is not there."""


@dataclass(frozen=True)
class Device:
    kind: Literal["npu", "cuda", "cpu"]
    index: int
    name: str
    vector_cores: int = 0  # of a board, as it counts them itself

    def __str__(self) -> str:
        """The name by which torch knows the device."""
        return "cpu" if self.kind == "cpu" else f"{self.kind}:{self.index}"


CPU = Device("cpu", 0, "CPU")


def find_board() -> Device | None:
    """Make this process's NPU current and return it. Without one: None, or an error if one is required."""
    is_required = os.environ.get("OPREG_REQUIRE_NPU", "").lower() not in ("", "0", "false")
    if not is_required and "torch_npu" not in sys.modules and _is_torch_npu_idle():
        defer_torch_npu()
        return None
    try:
        npu = _npu_runtime()
    except DeviceError as reason:
        if not is_required:
            return None
        raise DeviceError(f"OPREG_REQUIRE_NPU is set, but {reason}. Run `opreg doctor`.") from reason
    index = board_index(npu.device_count(), os.environ)
    npu.set_device(index)
    return Device("npu", index, npu.get_device_name(index), npu.get_device_properties(index).vector_core_num)


def defer_torch_npu() -> None:
    """Keep `import torch` from loading torch_npu, here and in new processes. `find_board` still loads it.

    torch_npu imports Triton, which can then no longer be switched to its interpreter, or from it.
    """
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"


def find_gpu() -> Device:
    """Make this process's CUDA GPU current and return it."""
    import torch

    if not torch.cuda.is_available():
        raise DeviceError(f"torch {torch.__version__} sees no CUDA GPU")
    index = _worker(os.environ) % torch.cuda.device_count()
    torch.cuda.set_device(index)
    return Device("cuda", index, torch.cuda.get_device_name(index))


def attached_boards() -> int:
    """As the driver shows them, without loading any of CANN."""
    return len(list(Path("/dev").glob("davinci[0-9]*")))


def usable_boards(environ: Mapping[str, str] = os.environ) -> int:
    """How many boards tests may spread over, one process to each."""
    count = attached_boards()
    if environ.get("TILE_FWK_DEVICE_ID", "").strip():
        return min(count, 1)
    if visible := environ.get("ASCEND_RT_VISIBLE_DEVICES", "").strip(", "):
        return min(count, len(visible.split(",")))
    return count


def board_index(count: int, environ: Mapping[str, str]) -> int:
    """TILE_FWK_DEVICE_ID picks one of `count` boards. Without it, xdist workers take them in turn."""
    chosen = environ.get("TILE_FWK_DEVICE_ID", "").strip()
    if not chosen:
        return _worker(environ) % count
    if not chosen.isdecimal() or int(chosen) >= count:
        raise DeviceError(f"TILE_FWK_DEVICE_ID is {chosen!r}, but the boards here are 0 to {count - 1}")
    return int(chosen)


def _worker(environ: Mapping[str, str]) -> int:
    return int(environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))


@cache
def _is_torch_npu_idle() -> bool:
    """Whether it is installed but finds no board. Another process asks, so that this one can interpret."""
    if importlib.util.find_spec("torch_npu") is None:
        return False
    command = [sys.executable, "-P", "-c", "import torch_npu; print('board:', torch_npu.npu.is_available())"]
    return b"board: True" not in subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout


def _npu_runtime() -> Any:
    """`torch_npu.npu`, where it has a device."""
    if importlib.util.find_spec("torch_npu") is None:
        raise DeviceError("torch_npu is not installed")
    try:
        npu = importlib.import_module("torch_npu").npu
    except (ImportError, OSError, RuntimeError) as error:  # CANN's libraries are not on the path
        raise DeviceError(f"torch_npu does not load ({error})") from error
    if not npu.is_available():
        raise DeviceError("torch_npu sees no board")
    return npu
