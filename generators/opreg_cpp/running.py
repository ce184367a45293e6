"""Compile a generated kernel into a cached library, and call it on NumPy arrays."""

import ctypes
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from opreg.cache import cached_folder, digest
from opreg.dtypes import Array
from opreg.errors import ToolchainError
from opreg.op import Op
from opreg.runtime.arrays import bind_arrays, with_constants, with_temporaries
from opreg.runtime.dispatch import MAX_RANK, Plan, collapse, step_plans
from opreg_cpp.kernel import LEVELS, TEMPLATES, Kernel, kernels_of


class _Axes(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int64), ("values", ctypes.c_int64 * MAX_RANK))


class _Argument(ctypes.Structure):
    """As in launch.h."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("axes", _Axes),
        ("reduced_axes", _Axes),
        ("ordered_axes", _Axes),
        ("column_axes", _Axes),
        ("nested_axes", _Axes),
        ("nested2_axes", _Axes),
        ("subscript_axes", _Axes),
        ("is_float32", ctypes.c_bool),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
    )


def run(
    op: Op,
    folder: Path,
    inputs: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    plan = bind_arrays(op.signature, inputs, attrs, list(outputs.values()))
    library, kernels, instances = _load(op, folder)
    tensors, variant = with_constants(plan, {**inputs, **outputs}), op.variant_of(plan)
    for number, step in step_plans(op.signature, plan):
        tensors = with_temporaries(step, with_constants(step, tensors))
        arguments = _arguments(kernels[number], step, tensors)
        instance = instances.index(kernels[number].instance(variant))
        if error := library.opreg_launch(instance, (_Argument * len(arguments))(*arguments)):
            raise IndexError(error.decode())


def _arguments(kernel: Kernel, plan: Plan, tensors: Mapping[str, Array]) -> list[_Argument]:
    runs = {name: collapse(plan, groups) for name, groups in kernel.extents.items()}
    arguments = [_Argument(axes=_axes([run.extent for run in own])) for own in runs.values()]
    for key in kernel.parameters:
        if port := plan.ports.get(key):
            strides = [[run.strides[key] for run in runs.get(name, ())] for name in LEVELS]
            argument = _Argument(None, *map(_axes, strides), _axes(port.subscripts))
            if port.tensor:
                tensor = tensors[port.tensor]
                argument.data = tensor.ctypes.data + port.offset * tensor.itemsize
                argument.is_float32 = tensor.dtype == "float32"
        else:
            value = plan.scalars[key]
            argument = _Argument(real=value) if isinstance(value, float) else _Argument(integer=value)
        arguments.append(argument)
    return arguments


def _axes(values: Sequence[int]) -> _Axes:
    return _Axes(len(values), tuple(values))


@lru_cache(maxsize=256)
def _load(op: Op, folder: Path) -> tuple[ctypes.CDLL, dict[int, Kernel], list[str]]:
    kernels = kernels_of(op, op.variants)
    instances = [kernel.instance(variant) for kernel in kernels.values() for variant in kernel.variants]
    source = TEMPLATES.render("library.cpp.j2", op=op, instances=instances)
    command = [*shlex.split(os.environ.get("CXX") or "c++"), "-std=c++17", "-O3", "-shared", "-fPIC"]
    command += shlex.split(os.environ.get("CXXFLAGS", ""))

    def build(into: Path) -> None:
        (into / "kernel.cpp").write_text(source, encoding="utf-8")
        try:
            subprocess.run(
                [*command, f"-I{folder}", "kernel.cpp", "-o", "kernel.so"],
                cwd=into,
                capture_output=True,
                text=True,
                check=True,
            )
        except FileNotFoundError:
            raise ToolchainError(
                f"{command[0]} was not found; install a C++17 compiler, or set CXX"
            ) from None
        except subprocess.CalledProcessError as error:
            raise ToolchainError(f"{command[0]} failed on the kernel of {op.name}:\n{error.stderr}") from None

    headers = (*sorted(folder.glob("opreg/*.h")), folder / "ops" / f"{op.name}.h")
    built = cached_folder("cpp", digest(*command, source, *(path.read_bytes() for path in headers)), build)
    library = ctypes.CDLL(str(built / "kernel.so"))
    library.opreg_launch.restype = ctypes.c_char_p
    return library, kernels, instances
