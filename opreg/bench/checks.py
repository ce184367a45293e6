"""Check a result that is too large to judge whole."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from opreg.dtypes import Array, numpy_dtype
from opreg.op import Op
from opreg.runtime.arrays import with_constants
from opreg.runtime.dispatch import Plan, kept_and_reduced
from opreg.testing.acceptance import Bounds, stored
from opreg.testing.evaluation import ANY_KERNEL, Evaluation, Leaves

SAMPLED_ELEMENTS = 2**16
PEER_ERROR = 0.05  # peers round their intermediates to half precision, so only a gross fault counts


def check_sample(op: Op, plan: Plan, tensors: Mapping[str, Any]) -> None:
    """Judge the first, the last and a seeded sample of the points or rows by their acceptance intervals."""
    kept, reduced = kept_and_reduced(op.signature, plan)
    grid, row = [run.extent for run in kept], [run.extent for run in reduced]
    count = math.prod(grid)
    wanted = min(max(SAMPLED_ELEMENTS // math.prod(row), 4), count)
    points = np.unique([0, count - 1, *np.random.default_rng(0).integers(count, size=wanted)])
    shape = (len(points), *row)
    numbers = with_constants(plan, {})
    arrays: dict[str, Array] = {}
    for name, port in plan.ports.items():
        starts = port.offset + np.stack(np.unravel_index(points, grid), -1) @ [
            run.strides[name] for run in kept
        ]
        steps = zip(np.indices(row, sparse=True), (run.strides[name] for run in reduced), strict=True)
        at = starts.reshape(-1, *[1] * len(row)) + sum(ramp * step for ramp, step in steps)
        if port.tensor is None:
            arrays[name] = at.astype(np.int32)
        elif port.tensor in numbers:
            arrays[name] = np.full(shape, numbers[port.tensor])
        else:
            arrays[name] = _gather(tensors[port.tensor], at)

    graph = op.variant_of(plan).graph
    leaves = Leaves(arrays, plan.scalars, shape, lambda reduced: tuple(range(1, len(shape))))
    values = Evaluation(graph, leaves, ANY_KERNEL).values
    for port_name, node in graph.stores.items():
        got = arrays[port_name]
        value = stored(values[node], got.dtype)
        bounds = Bounds(value.low, value.high, value.nan, False, np.array(False))
        if wrong := np.count_nonzero(~bounds.accepts(got)):
            raise AssertionError(f"{port_name} is wrong in {wrong} of {got.size} sampled elements")


def check_peer(ours: Sequence[Any], theirs: Sequence[Any]) -> None:
    """A peer that computes something else is no peer."""
    for position, (right, other) in enumerate(zip(ours, theirs, strict=False)):
        step = 1 + 2 * (right.numel() // 2**21)
        a, b = (tensor.flatten()[::step].float().nan_to_num(0, 0, 0).cpu() for tensor in (right, other))
        # The median scale keeps a few huge values, as near a pole, from deciding.
        allowed = PEER_ERROR * (a.abs() + a.abs().median())
        if a.shape != b.shape or ((a - b).abs() > allowed).float().mean() > PEER_ERROR:
            raise AssertionError(f"its output {position} is not the op's")


def _gather(tensor: Any, at: Array) -> Array:
    memory = tensor.as_strided((int(at.max()) + 1,), (1,))
    picked = memory[torch.from_numpy(at.ravel()).to(tensor.device)].cpu()
    raw: Array = picked.view(torch.uint8).numpy()
    return raw.view(numpy_dtype(str(tensor.dtype).removeprefix("torch."))).reshape(at.shape)
