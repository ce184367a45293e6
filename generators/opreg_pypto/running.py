"""Run a generated program on NumPy arrays: on a board if there is one, else in PyPTO's CPU verifier."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partialmethod
from importlib import import_module
from typing import Any
from unittest.mock import patch

from opreg.board import CPU, Device, find_board
from opreg.dtypes import Array
from opreg.testing.memory import compacted
from opreg.testing.tensors import torch_kernel
from opreg_pypto import cpu
from opreg_pypto.headers import provide_headers
from opreg_pypto.slabs import run_in_slabs


def run(
    function: Callable[..., Any],
    inputs: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    with compacted(inputs, outputs) as (given, results), device_for(function) as device:
        torch_kernel(function, device)(given, attrs, results)


@contextmanager
def device_for(function: Callable[..., Any], **checks: bool) -> Iterator[Device]:
    """The device on which a generated op can be called inside this block. `checks` are the verifier's."""
    if board := find_board():
        provide_headers()
        yield board
        return
    call = launcher_of(function).Call
    with cpu.verifier(**checks), patch.object(call, "run", partialmethod(run_in_slabs, run=call.run)):
        yield CPU


def launcher_of(function: Callable[..., Any]) -> Any:
    """The copy of `_launch` in a generated function's package."""
    return import_module("._launch", sys.modules[function.__module__].__package__)
