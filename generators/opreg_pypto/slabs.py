"""Cut a large launch into several, since PyPTO's verifier copies whole tensors at every loop trip."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any

from opreg_pypto.isolation import MEMORY_LIMIT
from opreg_pypto.support._forms import cdiv

LAUNCH_BYTES = 64 << 20  # to copy half of this takes about as long as a launch
KEPT_BYTES = MEMORY_LIMIT // 8  # the verifier keeps several copies of all that a trip touches
VIEW_BYTES = 64  # what it keeps for each element of a view, roughly


def run_in_slabs(call: Any, stage: Any, tensors: Mapping[str, Any], run: Callable[..., None]) -> None:
    """Takes the place of the launcher's `Call.run`, which is `run`. Each cut lies between two views."""
    axis = _axis_to_halve(call, stage, tensors)
    if axis is None:
        run(call, stage, tensors)
        return
    extents, view = call.extents, call.form_of(stage).view[axis]
    middle = cdiv(extents[axis], view) // 2 * view
    for start, stop in ((0, middle), (middle, extents[axis])):
        pieces = _pieces(call, stage, tensors, axis, range(start, stop))
        copies = {name: piece.contiguous() for name, (piece, _) in pieces.items()}
        flat = {name: copies[name].flatten(dim, dim + 1) for name, (_, dim) in pieces.items()}
        slab = copy.copy(call)
        slab.extents = [*extents[:axis], stop - start, *extents[axis + 1 :]]
        slab.form_of = lambda _: call.form_of(stage)
        run_in_slabs(slab, stage, {**tensors, **flat}, run)
        for name, (piece, _) in pieces.items():
            if not piece.is_contiguous():
                piece.copy_(copies[name])


def _axis_to_halve(call: Any, stage: Any, tensors: Mapping[str, Any]) -> int | None:
    view, layout = call.form_of(stage).view, call.layout
    is_split = stage in call.kernels.split
    looped = {axis for name in tensors for axis in layout.spans[name] if axis != layout.reduced or is_split}
    trips: dict[int, int] = {axis: cdiv(call.extents[axis], view[axis]) for axis in sorted(looped)}
    able = [axis for axis, count in trips.items() if count > 1 and _is_independent(layout, axis)]
    axis = max(able, key=lambda axis: trips[axis], default=None)
    if axis is None:
        return None
    copied = sum(tensor.nbytes for tensor in tensors.values())
    widest = max(math.prod(view[axis] for axis in layout.spans[name]) for name in tensors)
    if math.prod(trips.values()) * (copied + VIEW_BYTES * widest) > KEPT_BYTES:
        return axis
    # Just to save time, no loop is left with one trip: that would hide a wrong offset.
    return axis if math.prod(trips.values()) * copied > LAUNCH_BYTES and trips[axis] >= 4 else None


def _is_independent(layout: Any, axis: int) -> bool:
    """Not if its trips hand values on, or if it shares a dimension of some tensor."""
    is_alone = all([axis] in layout.dims(name) for name, spans in layout.spans.items() if axis in spans)
    return is_alone and axis not in layout.ordered


def _pieces(
    call: Any, stage: Any, tensors: Mapping[str, Any], axis: int, slab: range
) -> dict[str, tuple[Any, int]]:
    """Each tensor's elements in the slab, and the dimension of its parts, which the axis follows.

    Along a split row, a stage reads the results of all shares, and writes those of its own.
    """
    layout, extent, view = call.layout, call.extents[axis], call.form_of(stage).view[axis]
    earlier = [name for each in call.stages[: call.stages.index(stage)] for name in each.tensors.split()]
    pieces = {}
    for name, tensor in tensors.items():
        if axis not in layout.spans[name]:
            continue
        dim = layout.dims(name).index([axis])
        if axis == layout.reduced and name in call.kernels.temporaries:
            if name not in earlier:
                shares = tensor.narrow(dim, slab.start // view, cdiv(len(slab), view))
                pieces[name] = shares.unsqueeze(dim), dim
        elif tensor.shape[dim] >= extent:
            pieces[name] = tensor.unflatten(dim, (-1, extent)).narrow(dim + 1, slab.start, len(slab)), dim
    return pieces
