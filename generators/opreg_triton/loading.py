"""Choose where generated kernels run, and import them from an output folder."""

import os
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from opreg.board import CPU, Device, DeviceError, find_board, find_gpu
from opreg.errors import ToolchainError
from opreg.runtime.importing import import_generated
from opreg_triton.source import function_name


def find_device() -> Device:
    """A GPU if OPREG_DEVICE is cuda or Triton is upstream's; else a board; else the CPU."""
    if os.environ.get("OPREG_DEVICE") == "cuda":
        return find_gpu()
    if board := find_board():
        return board
    package = find_spec("triton")
    if package and package.origin and (Path(package.origin).parent / "backends" / "ascend").is_dir():
        return CPU
    try:
        return find_gpu()
    except (DeviceError, ImportError) as error:
        raise ToolchainError(
            f"Triton kernels need triton-ascend or a CUDA GPU ({error}). Run `opreg doctor`."
        ) from error


@cache
def choose_device() -> Device:
    """Call this before `triton` is imported. If it picks the CPU, this process can only interpret."""
    device = find_device()
    if device == CPU:
        from opreg_triton.ascend import interpreter

        interpreter.install()
    return device


def function_of(folder: Path, op_name: str) -> Callable[..., Any]:
    """The op's function on torch tensors, from the backend's output folder."""
    function: Callable[..., Any] = getattr(import_generated(folder, op_name), function_name(op_name))
    return function
