"""Measure one workload in this process."""

import functools
import gc
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import torch

from opreg.bench import checks, host, peers, timing
from opreg.bench.inputs import draw, draw_gradients, widened
from opreg.bench.results import OURS, Result
from opreg.bench.workloads import Workload
from opreg.board import Device
from opreg.runtime.torch_op.checks import several

COPY_BYTES = 2**30

Generated = Callable[..., Any]
Call = Callable[[], tuple[Any, ...]]  # gives the outputs, and then any gradients


@dataclass(frozen=True)
class Contest:
    device: Device
    peers: Collection[str]

    def measure(
        self, workload: Workload, generated: Generated, clock: timing.Clock, is_checked: bool = False
    ) -> Result:
        """Only a contestant whose result passes its check is timed. `check` may have run elsewhere."""
        result = Result(workload.name)
        calls: dict[str, timing.Call] = {}
        inputs = draw(workload, str(self.device))
        with _noting_failure(result, OURS):
            if not is_checked:
                self.check(workload, generated)
            call = self._ours(workload, generated, inputs)
            ours = checks.sampled(call())
            result.moved_bytes = workload.least_bytes
            result.peak_bytes[OURS], result.scratch_bytes = self._memory(call)
            calls[OURS] = call
        if not calls:
            return result
        for name in peers.available(workload, self.peers, self.device):
            with _noting_failure(result, name):
                # Some peers keep their gradients in their inputs' memory.
                own = draw(workload, str(self.device)) if workload.may_change_inputs else inputs
                peer = self._peer(name, workload, own)
                checks.check_peer(ours, checks.sampled(peer()))
                result.peak_bytes[name], _ = self._memory(peer)
                calls[name] = peer
        result.times = clock(calls)
        return result

    def check(self, workload: Workload, generated: Generated) -> None:
        """Raises if the generated function's result is wrong, or is on CUDA when a graph replays it."""
        device = str(self.device)
        inputs = draw(workload, device)
        call = self._ours(workload, generated, inputs)
        results = call()
        if checks.can_sample(workload):
            checks.check_sample(workload, inputs, results)
        else:
            wide = widened(draw(workload, device))
            reference = self._call(workload, peers.build("eager", workload, wide, widened=True), wide)
            checks.check_whole(workload, results, reference())
        if self.device.kind == "cuda" and not workload.backward:
            checks.check_graph(workload, call, results)

    def warm_up_peer(self, name: str, workload: Workload) -> None:
        """Leave in the compilers' disk caches all that `measure` will compile for it."""
        self._peer(name, workload, draw(workload, str(self.device)))()

    def host_times(self, workload: Workload, generated: Generated) -> Result:
        self.check(workload, generated)
        inputs = draw(workload, str(self.device))
        return Result(workload.name, times=host.times(workload, generated, inputs, self.synchronize))

    def copy_bytes_per_us(self, clock: timing.Clock) -> float:
        source = torch.randn(COPY_BYTES // 4, device=str(self.device))
        target = torch.empty_like(source)
        # On an NPU a plain copy is no kernel, and so would escape the profiler.
        copy = torch.neg if self.device.kind == "npu" else lambda x, out: out.copy_(x)
        return 2 * COPY_BYTES / clock({"copy": lambda: copy(source, out=target)})["copy"]

    def synchronize(self) -> None:
        """Raises if a kernel has faulted."""
        getattr(torch, self.device.kind).synchronize()

    def _ours(self, workload: Workload, generated: Generated, inputs: Mapping[str, Any]) -> Call:
        named = {**inputs, **workload.attrs}
        leading = [
            named.pop(name) for name in takewhile(inputs.__contains__, workload.op.signature.parameters)
        ]
        return self._call(workload, functools.partial(generated, *leading, **named), inputs)

    def _peer(self, name: str, workload: Workload, inputs: Mapping[str, Any]) -> Call:
        return self._call(workload, peers.build(name, workload, inputs), inputs)

    def _call(self, workload: Workload, forward: timing.Call, inputs: Mapping[str, Any]) -> Call:
        if not workload.backward:
            return lambda: several(forward())
        leaves = [inputs[name] for name in workload.backward]
        gradients = list(draw_gradients(workload, str(self.device)).values())

        def forward_and_backward() -> tuple[Any, ...]:
            outputs = several(forward())
            floats = [output for output in outputs if output.is_floating_point()]
            return (*outputs, *torch.autograd.grad(floats, leaves, gradients))

        return forward_and_backward

    def _memory(self, call: Call) -> tuple[int, int]:
        """The most bytes that a call holds beyond its inputs, with its results and without them."""
        if self.device.kind == "cpu":
            return 0, 0
        memory = getattr(torch, self.device.kind)
        gc.disable()  # or an earlier workload's tensors may go during the call
        try:
            before = memory.memory_allocated()
            memory.reset_peak_memory_stats()
            _results = call()
            peak = memory.max_memory_allocated()
            return peak - before, peak - memory.memory_allocated()
        finally:
            gc.enable()


@contextmanager
def _noting_failure(result: Result, contestant: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a peer may raise anything, and the others still run
        result.record(contestant, error)
