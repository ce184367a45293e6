"""Run a generated program on NumPy arrays: on a board if there is one, else in PyPTO's CPU verifier."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from opreg.board import CPU, Device, find_board
from opreg.dtypes import Array
from opreg.runtime.importing import import_generated
from opreg.testing.memory import buffer_of
from opreg.testing.tensors import torch_kernel
from opreg_pypto import cpu
from opreg_pypto.support._forms import ALIGNMENT, Tiling

SLAB_TILES = 48


def run(
    folder: Path,
    module: str,
    name: str,
    inputs: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    function = getattr(import_generated(folder, module), name)
    compact = {name: None if array is None else _compact(array) for name, array in inputs.items()}
    with device_for(function) as device:
        torch_kernel(function, device)(compact, attrs, outputs)


def _compact(array: Array) -> Array:
    """An array goes to the device with all the memory that it lies in, so a small part is taken out first."""
    return array.copy() if buffer_of(array)[0].nbytes > 4 * array.nbytes + (1 << 20) else array


@contextmanager
def device_for(function: Callable[..., Any], **checks: bool) -> Iterator[Device]:
    """The device on which a generated op can be called inside this block. `checks` are the verifier's."""
    if board := find_board():
        yield board
        return
    launch = import_module("._launch", sys.modules[function.__module__].__package__)
    with cpu.verifier(**checks), patch.object(launch, "run", partial(_in_slabs, launch.run)):
        yield CPU


def _in_slabs(
    launch: Callable[..., None],
    program: Any,
    kept: tuple[int, ...],
    reduced: tuple[int, ...],
    operands: Mapping[str, Any],
    outputs: Any,
    tiling: Tiling,
) -> None:
    """Halves a large call along its kept axes: the verifier copies whole tensors at every loop trip."""
    *outer, last = [extent for extent in kept + reduced if extent > 1] or [1]
    axis = next((axis for axis, extent in enumerate(kept) if extent > 1), None)
    if axis is None or math.prod(outer) * max(last, ALIGNMENT) <= SLAB_TILES * tiling.elements:
        launch(program, kept, reduced, operands, outputs, tiling)
        return
    half = kept[axis] // 2
    for start, extent in ((0, half), (half, kept[axis] - half)):
        slab = {
            name: o._replace(
                tensor=o.tensor.as_strided([], [], o.tensor.storage_offset() + start * o.strides[axis])
            )
            for name, o in operands.items()
        }
        _in_slabs(launch, program, (*kept[:axis], extent, *kept[axis + 1 :]), reduced, slab, outputs, tiling)
