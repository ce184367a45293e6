"""From strided operands to what PyPTO takes: contiguous tensors of two to four axes, at most one reduced."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch

from ._forms import MAX_RANK, Form, Tiling, Window, fit

MAX_PARTS = 8
MAX_ELEMENTS = 2**31 - 1


class Operand(NamedTuple):
    """A walk over a tensor, with a stride for each kept axis and then each reduced one."""

    tensor: torch.Tensor
    strides: tuple[int, ...]
    offset: int = 0


def run(
    program: Callable[[Form], Callable[..., None]],
    kept: tuple[int, ...],
    reduced: tuple[int, ...],
    operands: Mapping[str, Operand],
    outputs: Collection[str],
    tiling: Tiling,
) -> None:
    """Launches the program once. An operand is copied only if it is no window on a contiguous tensor."""
    extents = kept + reduced
    spans = {name: _spanned(operand.strides, extents) for name, operand in operands.items()}
    lead = max(operands, key=lambda name: (math.prod(extents[axis] for axis in spans[name]), name in outputs))
    groups, reduced_group = _groups(operands[lead].strides, extents, len(kept))
    # The program reads each extent from a tensor, so the first one spans the axes that no other does.
    spans[next(iter(operands))] |= {*range(len(extents))}.difference(*spans.values())
    interleaved = len(groups) < MAX_RANK and _is_interleaved(operands.values(), groups[-1])

    tensors, windows, write_back = [], [], []
    for name, operand in operands.items():
        # PyPTO cannot broadcast int64.
        is_whole = operand.tensor.dtype == torch.int64 and name not in outputs
        spanned = [group if is_whole or spans[name].intersection(group) else [] for group in groups]
        view = _walk(operand, extents, [axis for group in spanned for axis in group])
        shape = [math.prod(extents[axis] for axis in group) for group in spanned] + [1] * interleaved
        if view.numel() > MAX_ELEMENTS:
            raise ValueError(f"{name} has {view.numel()} elements, and PyPTO takes at most {MAX_ELEMENTS}")
        # Nor does it take an empty tensor; the program leaves this one alone.
        merged = view.reshape(shape) if view.numel() else view.new_empty([1] * len(shape))
        tensor, window = _window(merged, operand.offset)
        if name in outputs and view.numel() and not _same_memory(tensor, view):
            write_back.append((view, tensor))
        tensors.append(tensor)
        windows.append((name, window))

    merged_extents = [math.prod(extents[axis] for axis in group) for group in groups]
    form = fit(merged_extents, reduced_group, tiling, interleaved=interleaved)
    program(replace(form, windows=tuple(windows)))(*tensors)
    for view, tensor in write_back:
        view.copy_(tensor.view(view.shape))


def _spanned(strides: Sequence[int], extents: Sequence[int]) -> set[int]:
    return {axis for axis, stride in enumerate(strides) if stride and extents[axis] != 1}


def _groups(
    lead: Sequence[int], extents: Sequence[int], kept_rank: int
) -> tuple[list[list[int]], int | None]:
    """The axes that merge into each of the program's, in the memory order of the largest operand."""
    axes = (axis for axis, extent in enumerate(extents) if extent != 1)
    order = sorted(axes, key=lambda axis: -(lead[axis] or math.inf))
    reduces = len(extents) > kept_rank
    kept = [[axis] for axis in order if axis < kept_rank]
    while len(kept) + reduces > MAX_RANK:
        kept[:2] = [kept[0] + kept[1]]
    if not reduces:
        return [[] for _ in range(2 - len(kept))] + kept, None
    merged = [axis for axis in order if axis >= kept_rank]
    if not kept:
        return [[], merged], 1
    place = sum(not merged or order.index(group[0]) < order.index(merged[-1]) for group in kept)
    return [*kept[:place], merged, *kept[place:]], place


def _is_interleaved(operands: Collection[Operand], last: Sequence[int]) -> bool:
    """Whether the parts of a tensor alternate along the last axis, as the members of pairs do."""
    return any(
        0 < operand.offset < operand.strides[axis] <= MAX_PARTS for operand in operands for axis in last
    )


def _walk(operand: Operand, extents: Sequence[int], axes: Sequence[int]) -> torch.Tensor:
    shape, strides = [extents[axis] for axis in axes], [operand.strides[axis] for axis in axes]
    return operand.tensor.as_strided(shape, strides, operand.tensor.storage_offset() + operand.offset)


def _window(view: torch.Tensor, offset: int) -> tuple[torch.Tensor, Window]:
    """A contiguous tensor that holds the view: the one around it, if the view is a range of its columns."""
    axes = tuple(axis for axis, extent in enumerate(view.shape) if extent > 1)
    *outer, width = view.shape
    pitch = next((view.stride(axis) for axis in reversed(axes) if axis < len(outer)), width)
    parts = pitch // width
    if 1 < parts <= MAX_PARTS:
        part = offset // width % parts
        shape, start = [*outer, parts * width], int(view.storage_offset()) - part * width
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        room = view.untyped_storage().nbytes() // view.element_size() - math.prod(shape)
        if all(view.stride(axis) == strides[axis] for axis in axes) and 0 <= start <= room:
            return view.as_strided(shape, strides, start), Window(axes, part, parts)
    return view.contiguous(), Window(axes)


def _same_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return bool(a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())
