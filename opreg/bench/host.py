"""The host's time for a call that is too small to busy the device."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from opreg.bench import peers
from opreg.bench.results import OURS
from opreg.bench.workloads import Workload
from opreg.runtime.torch_op.function import NAMESPACE

RUNS = 15
CALLS = 256  # in each run


def times(
    workload: Workload,
    generated: Callable[..., Any],
    inputs: Mapping[str, Any],
    synchronize: Callable[[], None],
) -> dict[str, float]:
    """Microseconds per call: the median over runs, which take turns, of each run's mean.

    The first input has a row for each token, and a call takes some of its rows. No new count comes twice.
    """
    first, *others = inputs.values()
    has_tokens = [x.shape[:1] == first.shape[:1] and x.ndim == first.ndim for x in inputs.values()]

    def arguments(tokens: int) -> list[Any]:
        return [x[:tokens] if cut else x for x, cut in zip((first, *others), has_tokens, strict=True)]

    def mean_time(function: Callable[..., Any], calls: Sequence[Any]) -> float:
        synchronize()
        start = time.perf_counter()
        for args in calls:
            function(*args)
        synchronize()
        return 1e6 * (time.perf_counter() - start) / len(calls)

    eager = peers.function("eager", workload, inputs)
    public = getattr(getattr(torch.ops, NAMESPACE), workload.op.name)
    repeated = [arguments(16)] * CALLS
    found: dict[str, list[float]] = {}
    for counts in (1 + torch.randperm(len(first))[: RUNS * CALLS]).reshape(RUNS, CALLS).tolist():
        unseen = [arguments(tokens) for tokens in counts]
        for name, function, calls in [
            (OURS, generated, repeated),
            (f"{OURS} at a new token count", generated, unseen),
            ("torch.ops", public, repeated),
            ("eager", eager, repeated),
            ("eager at a new token count", eager, unseen),
        ]:
            found.setdefault(name, []).append(mean_time(function, calls))
    return {name: statistics.median(means) for name, means in found.items()}
