"""Run a generated program on NumPy arrays: on a board if there is one, else in PyPTO's CPU verifier."""

import copy
import math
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
from opreg_pypto.isolation import MEMORY_LIMIT

LAUNCH_BYTES = 64 << 20  # to copy half of this at all trips together takes about as long as a launch
KEPT_BYTES = MEMORY_LIMIT // 8  # the verifier keeps several copies of all that a trip touches
VIEW_BYTES = 64  # what the verifier keeps for each element of a view, roughly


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
    with cpu.verifier(**checks), patch.object(call, "run", partialmethod(_in_slabs, run=call.run)):
        yield CPU


def launcher_of(function: Callable[..., Any]) -> Any:
    """The copy of `_launch` in a generated function's package."""
    return import_module("._launch", sys.modules[function.__module__].__package__)


def _in_slabs(call: Any, stage: Any, tensors: Mapping[str, Any], run: Callable[..., None]) -> None:
    """Halves a large launch between two views: the verifier copies whole tensors at every loop trip."""
    extents, view, layout = call.extents, call.form_of(stage).view, call.layout
    looped = {axis for name in tensors for axis in layout.spans[name]}
    trips = [-(-extent // view[axis]) if axis in looped else 1 for axis, extent in enumerate(extents)]
    grid = [axis for axis, count in enumerate(trips) if count > 1 and _can_be_halved(call, axis)]
    axis = max(grid, key=lambda axis: trips[axis], default=None)
    copied = math.prod(trips) * sum(tensor.nbytes for tensor in tensors.values())
    widest = max(math.prod(view[axis] for axis in layout.spans[name]) for name in tensors)
    is_too_large = copied + math.prod(trips) * VIEW_BYTES * widest > KEPT_BYTES
    # Just to save time, no loop is left with one trip: that would hide a wrong offset.
    if axis is None or not (is_too_large or (copied > LAUNCH_BYTES and trips[axis] >= 4)):
        run(call, stage, tensors)
        return
    middle = trips[axis] // 2 * view[axis]
    dims = {name: layout.dims(name).index([axis]) for name in tensors if axis in layout.spans[name]}
    dims = {name: dim for name, dim in dims.items() if tensors[name].shape[dim] >= extents[axis]}
    for start, stop in ((0, middle), (middle, extents[axis])):
        # A tensor's parts may lie along this axis, and each is halved.
        pieces = {name: tensors[name].unflatten(dim, (-1, extents[axis])) for name, dim in dims.items()}
        pieces = {name: piece.narrow(dims[name] + 1, start, stop - start) for name, piece in pieces.items()}
        copies = {name: piece.contiguous() for name, piece in pieces.items()}
        slab = copy.copy(call)
        slab.extents = [*extents[:axis], stop - start, *extents[axis + 1 :]]
        slab.form_of = lambda _: call.form_of(stage)
        flat = {name: each.flatten(dims[name], dims[name] + 1) for name, each in copies.items()}
        _in_slabs(slab, stage, {**tensors, **flat}, run)
        for name, piece in pieces.items():
            if not piece.is_contiguous():
                piece.copy_(copies[name])


def _can_be_halved(call: Any, axis: int) -> bool:
    """Not if its trips hand values on, or if it shares a dimension of some tensor."""
    layout = call.layout
    is_alone = all([axis] in layout.dims(name) for name, spans in layout.spans.items() if axis in spans)
    return is_alone and axis not in layout.ordered and axis != layout.reduced
