"""Check a result that is too large to judge whole."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from opreg.bench.workloads import Workload
from opreg.dtypes import Array, numpy_dtype
from opreg.runtime.arrays import with_constants
from opreg.runtime.dispatch import bind, kept_and_reduced
from opreg.runtime.torch_op.checks import view_of
from opreg.testing.acceptance import Bounds, stored
from opreg.testing.evaluation import ANY_KERNEL, Evaluation, Leaves

SAMPLED_ELEMENTS = 2**16
LONGEST_SAMPLED_ROW = 2**19
ERRORS = {"bfloat16": 2**-6, "float16": 2**-9, "float32": 2**-12}  # relative; four roundoffs of a half type
SHARE_OF_TIES = 0.001  # integer results, such as chosen indices, that a rounding may tip
PEER_ERROR = 0.05  # peers round their intermediates to half precision, so only a gross fault counts


def can_sample(workload: Workload) -> bool:
    """Whether each point or row stands alone, and is short enough for intervals."""
    if workload.op.forms or workload.backward:
        return False
    _, reduced = kept_and_reduced(workload.op.signature, workload.plan)
    return math.prod(run.extent for run in reduced) <= LONGEST_SAMPLED_ROW


def check_sample(workload: Workload, inputs: Mapping[str, Any], outputs: Sequence[Any]) -> None:
    """Judge the first, the last and a seeded sample of the points or rows by their acceptance intervals."""
    op, signature = workload.op, workload.op.signature
    tensors = {**inputs, **dict(zip((y.name for y in signature.outputs), outputs, strict=True))}
    given = [view_of(inputs.get(operand.name)) for operand in signature.inputs]
    plan = bind(signature, given, workload.attrs, list(map(view_of, outputs)))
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


def check_whole(workload: Workload, results: Sequence[Any], references: Sequence[Any]) -> None:
    """Compare every element with what PyTorch gives in float32."""
    outputs = [output.name for output in workload.op.signature.outputs]
    names = [*outputs, *(f"the gradient of {name}" for name in workload.backward)]
    for name, source, got, reference in zip(
        names, [*outputs, *workload.backward], results, references, strict=True
    ):
        expected = workload.plan.tensors[source]
        if view_of(got)[:2] != expected[:2]:
            raise AssertionError(f"{name} is not {expected.dtype}{list(expected.shape)}")
        got, reference = got.detach(), reference.detach()
        if got.is_floating_point():
            # A result near 0 has the error of its terms, for which its neighbours' size stands.
            size = reference.abs()
            allowed = ERRORS[expected.dtype] * (size + size.mean(-1, keepdim=True))
            wrong = int((~((got - reference).abs() <= allowed) & (got != reference)).sum())
            excused = 0
        else:
            wrong, excused = int((got != reference).sum()), int(SHARE_OF_TIES * got.numel())
        if wrong > excused:
            raise AssertionError(f"{name} is wrong in {wrong} of {got.numel()} elements")


def check_graph(workload: Workload, call: Callable[[], Sequence[Any]], results: Sequence[Any]) -> None:
    """Capture a call in a CUDA graph. Unless it updates an input, a replay must give the same results."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = call()
    graph.replay()
    torch.cuda.synchronize()
    if not workload.op.signature.updated:
        torch.testing.assert_close(
            replayed, results, equal_nan=True, msg=lambda text: f"in a CUDA graph: {text}"
        )


def sampled(results: Sequence[Any]) -> list[Any]:
    """Evenly spaced elements of each, as a copy."""
    steps = [1 + 2 * (tensor.numel() // 2**21) for tensor in results]
    return [
        t.detach().flatten()[::step].float().nan_to_num(0, 0, 0)
        for t, step in zip(results, steps, strict=True)
    ]


def check_peer(ours: Sequence[Any], theirs: Sequence[Any]) -> None:
    """A peer that computes something else is no peer. Both are `sampled`."""
    for position, (a, b) in enumerate(zip(ours, theirs, strict=False)):
        # The median scale keeps a few huge values, as near a pole, from deciding.
        allowed = PEER_ERROR * (a.abs() + a.abs().median())
        if a.shape != b.shape or ((a - b).abs() > allowed).float().mean() > PEER_ERROR:
            raise AssertionError(f"its output {position} is not the op's")


def _gather(tensor: Any, at: Array) -> Array:
    memory = tensor.as_strided((int(at.max()) + 1,), (1,))
    picked = memory[torch.from_numpy(at.ravel()).to(tensor.device)].cpu()
    raw: Array = picked.view(torch.uint8).numpy()
    return raw.view(numpy_dtype(str(tensor.dtype).removeprefix("torch."))).reshape(at.shape)
