"""Run workloads in worker processes: compile on all cores first, and then time on a quiet device."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib import metadata
from multiprocessing import get_context
from typing import Any

from opreg.bench.results import OURS, Result, Run
from opreg.bench.workloads import Workload, suite
from opreg.board import Device, DeviceError, find_board, find_gpu

_VERSIONED = ("torch", "torch_npu", "triton", "triton-ascend", "flag_gems", "liger_kernel")

Loader = Callable[[str], Callable[..., Any]]  # an op's generated function, by name


class Session:
    """Its own process never touches the device, so a kernel that ruins a context costs one workload."""

    def __init__(self, load: Loader, peers: Collection[str]) -> None:
        self._worker = _Worker(load, peers)
        self._timer = _pool(1)

    def close(self) -> None:
        self._timer.shutdown(cancel_futures=True)

    def start(self) -> Run:
        """Raises `DeviceError` without a board or a GPU."""
        return self._timer.submit(self._worker.describe).result()

    def warm_up(self, workloads: Sequence[Workload], jobs: int) -> Iterator[Workload]:
        """A failure here shows again when the workload is measured."""
        pool = _pool(jobs)
        try:
            with tempfile.TemporaryDirectory(prefix="opreg-") as scratch:
                futures = {pool.submit(self._worker.warm_up, each, scratch): each for each in workloads}
                yield from map(futures.__getitem__, as_completed(futures))
        finally:
            pool.shutdown(cancel_futures=True)

    def measure(self, workload: Workload) -> Result:
        return self._guarded(self._worker.measure, workload)

    def host_times(self) -> Result:
        return self._guarded(self._worker.host_times, *suite("host"))

    def _guarded(self, task: Callable[[Workload], Result], workload: Workload) -> Result:
        try:
            return self._timer.submit(task, workload).result()
        except Exception as error:  # the worker crashed, or its device context is lost
            self.close()
            self._timer = _pool(1)
            result = Result(workload.name)
            result.record(OURS, error)
            return result


class _Worker:
    def __init__(self, load: Loader, peers: Collection[str]) -> None:
        self.load, self.peers = load, peers

    def describe(self) -> Run:
        contest, clock = self._contest()
        found = ((name, d.version) for name in _VERSIONED for d in metadata.distributions(name=name))
        return Run(contest.device.name, dict(found), contest.copy_bytes_per_us(clock))

    def warm_up(self, workload: Workload, scratch: str) -> None:
        os.environ["FLAGGEMS_CACHE_DIR"] = f"{scratch}/{os.getpid()}"  # see _set_up
        self._contest()[0].warm_up(workload, self.load(workload.op.name))

    def measure(self, workload: Workload) -> Result:
        contest, clock = self._contest()
        result: Result = contest.measure(workload, self.load(workload.op.name), clock)
        contest.synchronize()
        return result

    def host_times(self, workload: Workload) -> Result:
        result: Result = self._contest()[0].host_times(workload, self.load(workload.op.name))
        return result

    def _contest(self) -> tuple[Any, Any]:
        from opreg.bench.measure import Contest
        from opreg.bench.timing import clock_of

        device = _accelerator()
        return Contest(device, self.peers), clock_of(device)


def _accelerator() -> Device:
    try:
        return find_board() or find_gpu()
    except DeviceError as error:
        raise DeviceError(f"timing needs a board or a CUDA GPU: {error}") from None


def _pool(workers: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(workers, get_context("spawn"), initializer=_set_up)


def _set_up() -> None:
    os.environ.pop("TRITON_INTERPRET", None)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch._inductor.config

    # A peer that tuned itself while the warm-up crowded the device must choose again when it is timed.
    torch._inductor.config.autotune_local_cache = False
    torch.set_num_threads(1)
