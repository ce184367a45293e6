"""Launches an op's kernels on torch tensors: on an NPU's current stream, or in the simulator on the CPU."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch

from opreg.runtime import dispatch, torch_op

from . import _library
from ._parameters import Parameter, values

_TEMPORARY_BYTES = 64 * 1024  # kTemporaryBytes


class _Argument(ctypes.Structure):
    """As in _common/entry.h."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("is_number", ctypes.c_bool),
        ("whole", ctypes.c_int64),
        ("real", ctypes.c_double),
        ("count", ctypes.c_int),
        ("at", ctypes.c_int64 * dispatch.MAX_RANK),
    )


class _Status(ctypes.Structure):
    _fields_ = (("program", ctypes.c_char_p), ("error", ctypes.c_char_p))


def torch_function(
    module_file: str,
    signature: dispatch.Signature,
    spec_digest: str,
    parameters: tuple[Parameter, ...],
    temporaries: int,
) -> torch_op.TorchOp:
    def prepare(plan: dispatch.Plan, device: Any) -> torch_op.Launch:
        entry = _entry(Path(module_file).parent, signature.name, _arch(device))
        dtypes = " ".join(plan.dtypes.values()).encode()
        # After the parameters come the workspace, if there is one, and the stream.
        planned = (_Argument * (len(parameters) + (2 if temporaries else 1)))()
        pointers = {}  # the tensor's place in a launch's list, by its argument's
        for position, value in enumerate(values(parameters, plan)):
            if isinstance(value, str):
                pointers[position] = list(plan.tensors).index(value)
            elif isinstance(value, tuple):
                planned[position] = _Argument(whole=value[0], count=len(value), at=value)
            else:
                whole = 0 if isinstance(value, float) else value
                planned[position] = _Argument(is_number=True, whole=whole, real=value)

        def launch(tensors: list[Any]) -> None:
            arguments = type(planned).from_buffer_copy(planned)
            for position, place in pointers.items():
                arguments[position].data = tensors[place].data_ptr()
            if temporaries:
                workspace = torch.empty(temporaries * _TEMPORARY_BYTES, dtype=torch.uint8, device=device)
                arguments[-2].data = workspace.data_ptr()
            if device.type == "npu":
                arguments[-1].data = torch.npu.current_stream(device).npu_stream
            if error := entry(dtypes, arguments).error:
                raise RuntimeError(f"{signature.name}: {error.decode()}")

        return launch

    return torch_op.TorchOp(signature, spec_digest, prepare)


def _arch(device: Any) -> str | None:
    if device.type == "cpu":
        return None
    if device.type != "npu":
        raise ValueError(f"the tensors are on {device}, but PTO-ISA runs on an NPU, or simulated on the CPU")
    name = torch.npu.get_device_name(device.index)
    return "a5" if name.startswith(("Ascend950", "Ascend910_95")) else "a2a3"


@cache
def _entry(folder: Path, op_name: str, arch: str | None) -> Callable[[bytes, Any], _Status]:
    entry = _library.load(folder, arch)[f"opreg_{op_name}"]
    entry.restype = _Status
    return entry
