"""Run generated kernels on NumPy arrays, in a process of their own.

Triton decides at import whether it interprets or compiles, and the caller's process may want the other.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opreg.dtypes import Array, numpy_dtype
from opreg.errors import ToolchainError
from opreg.testing.memory import buffer_of, compacted

_ONE_AT_A_TIME = threading.Lock()


class _Packed(NamedTuple):
    """An array with its strides, which pickle would drop."""

    shape: tuple[int, ...]
    dtype: str
    memory: bytes
    start: int
    strides: tuple[int, ...]

    def unpack(self) -> Array:
        memory = np.frombuffer(self.memory, np.uint8).copy()
        return np.ndarray(self.shape, numpy_dtype(self.dtype), memory, self.start, self.strides)


def run(
    folder: Path,
    op_name: str,
    inputs: Mapping[str, Array | float | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    with compacted(inputs, outputs) as (given, targets):
        results = _ask(
            op_name, pickle.dumps((folder, op_name, _packed(given), dict(attrs), _packed(targets)))
        )
        for name, target in targets.items():
            target[...] = results[name].unpack()


def _ask(op_name: str, request: bytes) -> Any:
    with _ONE_AT_A_TIME:
        worker = _worker(os.getpid())
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(request)
            worker.stdin.flush()
            results = pickle.load(worker.stdout)
        except BaseException as error:  # after an interrupt too, its next answer would be to this call
            worker.kill()
            _worker.cache_clear()
            if isinstance(error, EOFError | OSError):
                raise ToolchainError(
                    f"the process that ran {op_name} ended with status {worker.wait()}"
                ) from None
            raise
    if isinstance(results, str):
        raise ToolchainError(f"{op_name} failed on triton: {results}")
    return results


def _packed(arrays: Mapping[str, Array | float | None]) -> dict[str, _Packed | float | None]:
    def pack(array: Array) -> _Packed:
        memory, start = buffer_of(array)
        return _Packed(array.shape, array.dtype.name, memory.tobytes(), start, array.strides)

    return {name: pack(array) if isinstance(array, np.ndarray) else array for name, array in arrays.items()}


@cache
def _worker(_parent: int) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(worker.communicate)
    atexit.register(worker.kill)  # runs first
    return worker


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # vendors print
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        try:
            answer: object = _answer(*request)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        pickle.dump(answer, answers)
        answers.flush()


def _answer(
    folder: Path,
    op_name: str,
    inputs: Mapping[str, _Packed | float | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, _Packed],
) -> dict[str, _Packed | float | None]:
    from opreg_triton.loading import choose_device, function_of

    device = choose_device()
    from opreg.testing.tensors import torch_kernel

    results = {name: packed.unpack() for name, packed in outputs.items()}
    arrays = {name: given.unpack() if isinstance(given, _Packed) else given for name, given in inputs.items()}
    function = function_of(folder, op_name)
    for output in sys.modules[function.__module__].OPERATOR.signature.outputs:
        if output.updates:
            arrays[output.updates] = results[output.name]
    torch_kernel(function, str(device))(arrays, attrs, results)
    return _packed(results)
