"""Spread compilation over the cores, an op at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from multiprocessing import get_context
from typing import TypeVar

from opreg.board.versions import PINNED
from opreg.errors import ToolchainError
from opreg.op import Op

Answer = TypeVar("Answer")


def for_each_op(job: Callable[[Op], Answer], ops: Sequence[Op], jobs: int | None = None) -> Iterator[Answer]:
    """In order, and in fresh processes: one that has interpreted a kernel can no longer compile one."""
    for package in ("triton-ascend", "ascendnpu-ir"):
        if [found.version for found in metadata.distributions(name=package)][:1] != [PINNED[package]]:
            raise ToolchainError(
                f"compiling for Ascend needs {package} {PINNED[package]}. Run `opreg doctor`."
            )
    workers = max(min(jobs or os.cpu_count() or 1, len(ops)), 1)
    pool = ProcessPoolExecutor(workers, get_context("spawn"), initializer=_forget_settings)
    try:
        yield from pool.map(job, ops)
    finally:
        pool.shutdown(cancel_futures=True)


def _forget_settings() -> None:
    for name in ("TRITON_INTERPRET", "OPREG_SCHEDULE"):
        os.environ.pop(name, None)
