"""Run workloads in worker processes: compile on all cores first, and then time on a quiet device."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from importlib import metadata
from multiprocessing import get_context
from typing import Any

from opreg.bench.results import OURS, Result, Run
from opreg.bench.workloads import Workload
from opreg.board import Device, DeviceError, find_board, find_gpu

_VERSIONED = ("torch", "torch_npu", "triton", "triton-ascend", "flag_gems", "liger_kernel")
TUNING_MILLISECONDS = 15  # for each configuration that a peer tries
_TRITON_PEERS = ("flex", "flaggems", "liger")

Loader = Callable[[str], Callable[..., Any]]  # an op's generated function, by name


class Session:
    """Its own process never touches the device, so a kernel that ruins a context costs one workload."""

    def __init__(self, load: Loader, peers: Collection[str]) -> None:
        self._worker = _Worker(load, peers)
        self._checked: set[str] = set()
        self._start_timer()

    def close(self) -> None:
        self._timer.shutdown(cancel_futures=True)

    def warm_up(self, workloads: Sequence[Workload], jobs: int) -> Iterator[tuple[int, int, str]]:
        """Compile each contestant, and check ours. A failure shows again when the workload is measured.

        Yields the count of tasks done, that of all, and the last one's name.
        """
        tasks = [
            (name, workload)
            for name in ("compile", OURS, *_TRITON_PEERS)
            for workload in workloads
            if name == OURS or (name in self._worker.peers and name in ("compile", *workload.expressions))
        ]
        pool = _pool(min(jobs, len(tasks)))
        try:
            with tempfile.TemporaryDirectory(prefix="opreg-") as scratch:
                futures = {pool.submit(self._worker.warm_up, *task, scratch): task for task in tasks}
                self._device.result()  # without one, there is nothing to wait for
                for count, future in enumerate(as_completed(futures), 1):
                    name, workload = futures[future]
                    if name == OURS and not future.exception():
                        self._checked.add(workload.name)
                    yield count, len(tasks), f"{workload.name}: {name}"
        finally:
            pool.shutdown(cancel_futures=True)

    def start(self) -> Run:
        """Like `warm_up`, it raises `DeviceError` without a board or a GPU."""
        return self._timer.submit(self._worker.describe).result()

    def measure(self, workload: Workload) -> Result:
        return self._guarded(self._worker.measure, workload, workload.name in self._checked)

    def host_times(self, workload: Workload) -> Result:
        return self._guarded(self._worker.host_times, workload)

    def _start_timer(self) -> None:
        self._timer = _pool(1)
        self._device = self._timer.submit(_accelerator)
        self._timer.submit(self._worker.import_peers)

    def _guarded(self, task: Callable[..., Result], workload: Workload, *args: Any) -> Result:
        try:
            return self._timer.submit(task, workload, *args).result()
        except Exception as error:  # the worker crashed, or its device context is lost
            self.close()
            self._start_timer()
            result = Result(workload.name)
            result.record(OURS, error)
            return result


class _Worker:
    def __init__(self, load: Loader, peers: Collection[str]) -> None:
        self.load, self.peers = load, peers

    def import_peers(self) -> None:
        """That takes many seconds, which the timer has to spare while the others compile."""
        import triton.testing

        from opreg.bench import peers

        triton.testing.do_bench = partial(triton.testing.do_bench, warmup=2, rep=TUNING_MILLISECONDS)
        peers.import_all(self.peers, _accelerator())

    def describe(self) -> Run:
        contest, clock = self._contest()
        found = ((name, d.version) for name in _VERSIONED for d in metadata.distributions(name=name))
        return Run(contest.device.name, dict(found), contest.copy_bytes_per_us(clock))

    def warm_up(self, name: str, workload: Workload, scratch: str) -> None:
        import torch
        import triton.testing

        from opreg.bench.peers import available

        # What a peer chooses on a crowded device is thrown away (see _set_up), so it only has to compile.
        os.environ["FLAGGEMS_CACHE_DIR"] = f"{scratch}/{os.getpid()}"
        triton.testing.do_bench = _run_once
        contest, _ = self._contest()
        try:
            if name == OURS:
                contest.check(workload, self.load(workload.op.name))
            elif name in available(workload, self.peers, contest.device):
                contest.warm_up_peer(name, workload)
        finally:
            getattr(torch, contest.device.kind).empty_cache()  # the workers share the device's memory

    def measure(self, workload: Workload, is_checked: bool) -> Result:
        contest, clock = self._contest()
        result: Result = contest.measure(workload, self.load(workload.op.name), clock, is_checked)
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


def _run_once(call: Callable[[], object], quantiles: Sequence[float] | None = None, **_: Any) -> Any:
    call()
    return [1.0] * len(quantiles) if quantiles else 1.0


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
