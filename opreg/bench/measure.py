"""Measure one workload in this process."""

import functools
import gc
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from opreg.bench import peers, timing
from opreg.bench.checks import check_peer, check_sample
from opreg.bench.results import OURS, Result
from opreg.bench.workloads import Input, Workload
from opreg.board import Device
from opreg.runtime.dispatch import Plan, View, bind

COPY_BYTES = 2**30


@dataclass(frozen=True)
class Contest:
    device: Device
    peers: Collection[str]

    def measure(self, workload: Workload, generated: Callable[..., Any], clock: timing.Clock) -> Result:
        """Only a contestant whose result passes its check is timed."""
        result = Result(workload.name)
        calls: dict[str, timing.Call] = {}
        inputs = self._draw(workload)
        with torch.no_grad():
            with _noting_failure(result, OURS):
                call = functools.partial(generated, *inputs.values(), **workload.attrs)
                ours, result.scratch_bytes = self._with_scratch(call)
                plan = _plan(workload, inputs, ours)
                outputs = dict(zip((y.name for y in workload.op.signature.outputs), ours, strict=True))
                check_sample(workload.op, plan, inputs | outputs)
                result.moved_bytes = sum(getattr(t, "nbytes", 0) for t in (*inputs.values(), *ours))
                calls[OURS] = call
            if not calls:
                return result
            for name in peers.available(workload, self.peers, self.device):
                with _noting_failure(result, name):
                    peer = peers.build(name, workload, plan, inputs)
                    check_peer(ours, _several(peer()))
                    calls[name] = peer
            del ours, outputs
            result.times = clock(calls)
        return result

    def warm_up(self, workload: Workload, generated: Callable[..., Any]) -> None:
        """Leave in the compilers' disk caches all that `measure` will compile."""
        inputs = self._draw(workload)
        with torch.no_grad():
            plan = _plan(workload, inputs, _several(generated(*inputs.values(), **workload.attrs)))
            for name in peers.available(workload, self.peers, self.device):
                peers.build(name, workload, plan, inputs)()

    def host_times(self, workload: Workload, generated: Callable[..., Any]) -> Result:
        """For an add, beside the plainest Triton launch of one."""
        from opreg.bench import plain

        plain_call = functools.partial(plain.add, *self._draw(workload).values())

        def clock(calls: Any) -> dict[str, float]:
            everyone = {**calls, "plain Triton": plain_call}
            return {name: timing.host_time(call, self.synchronize) for name, call in everyone.items()}

        return self.measure(workload, generated, clock)

    def copy_bytes_per_us(self, clock: timing.Clock) -> float:
        source = torch.randn(COPY_BYTES // 4, device=str(self.device))
        target = torch.empty_like(source)
        # On an NPU a plain copy is no kernel, and so would escape the profiler.
        copy = torch.neg if self.device.kind == "npu" else lambda x, out: out.copy_(x)
        return 2 * COPY_BYTES / clock({"copy": lambda: copy(source, out=target)})["copy"]

    def synchronize(self) -> None:
        """Raises if a kernel has faulted."""
        getattr(torch, self.device.kind).synchronize()

    def _draw(self, workload: Workload) -> dict[str, Any]:
        torch.manual_seed(0)
        operands = zip(workload.op.signature.inputs, workload.inputs, strict=False)
        return {o.name: self._tensor(given) if isinstance(given, Input) else given for o, given in operands}

    def _tensor(self, given: Input) -> Any:
        dtype, order = getattr(torch, given.dtype), list(given.order or range(len(given.shape)))
        values = torch.randn([given.shape[axis] for axis in order], device=str(self.device))
        if not dtype.is_floating_point:  # from 1 to 7, which suits a divisor and a shift too
            values = values > 0 if dtype == torch.bool else (2 * values + 4.5).clamp(1, 7)
        return values.to(dtype).permute([order.index(axis) for axis in range(len(order))])

    def _with_scratch(self, call: timing.Call) -> tuple[tuple[Any, ...], int]:
        if self.device.kind == "cpu":
            return _several(call()), 0
        memory = getattr(torch, self.device.kind)
        gc.collect()  # or an earlier workload's tensors may go during the call, and count as its scratch
        memory.reset_peak_memory_stats()
        outputs = _several(call())
        return outputs, memory.max_memory_allocated() - memory.memory_allocated()


def _several(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _plan(workload: Workload, inputs: dict[str, Any], outputs: tuple[Any, ...]) -> Plan:
    def view(x: Any) -> Any:
        is_tensor = isinstance(x, torch.Tensor)
        return View(str(x.dtype).removeprefix("torch."), tuple(x.shape), x.stride()) if is_tensor else x

    given = [view(inputs.get(operand.name)) for operand in workload.op.signature.inputs]
    return bind(workload.op.signature, given, workload.attrs, list(map(view, outputs)))


@contextmanager
def _noting_failure(result: Result, contestant: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a peer may raise anything, and the others still run
        result.record(contestant, error)
