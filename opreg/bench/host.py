"""The host's time for a call that is too small to busy the device."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from opreg.bench import peers
from opreg.bench.results import OURS
from opreg.bench.workloads import Workload
from opreg.runtime.torch_op.function import NAMESPACE

RUNS = 4
CALLS = 1000  # in each run


def times(
    workload: Workload,
    generated: Callable[..., Any],
    inputs: Mapping[str, Any],
    synchronize: Callable[[], None],
) -> dict[str, float]:
    """Microseconds per call. The first input has a row for each token, and calls take some of its rows."""
    first, *others = inputs.values()
    has_tokens = [x.shape[:1] == first.shape[:1] and x.ndim == first.ndim for x in inputs.values()]

    def arguments(tokens: int) -> list[Any]:
        return [x[:tokens] if cut else x for x, cut in zip((first, *others), has_tokens, strict=True)]

    def best(function: Callable[..., Any], runs: Sequence[Sequence[Any]]) -> float:
        least = math.inf
        for calls in runs:
            synchronize()
            start = time.perf_counter()
            for args in calls:
                function(*args)
            synchronize()
            least = min(least, (time.perf_counter() - start) / len(calls))
        return 1e6 * least

    counts = (1 + torch.randperm(len(first))[: RUNS * CALLS]).reshape(RUNS, -1).tolist()
    unseen = [[arguments(tokens) for tokens in run] for run in counts]
    repeated = [[arguments(16)] * CALLS] * RUNS
    eager = peers.function("eager", workload, inputs)
    public = getattr(getattr(torch.ops, NAMESPACE), workload.op.name)
    return {
        OURS: best(generated, repeated),
        "opreg at a new token count": best(generated, unseen),
        "torch.ops": best(public, repeated),
        "eager": best(eager, repeated),
        "eager at a new token count": best(eager, unseen),
    }
