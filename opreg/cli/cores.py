"""Spread work on many ops over the cores."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from opreg.cli.common import progress
from opreg.op import Op

Answer = TypeVar("Answer")
_OPS_PER_PROCESS = 16  # fewer do not repay its start
_MOST_PROCESSES = 16


def on_one_core(job: Callable[[Op], Answer], ops: Sequence[Op]) -> Iterator[Answer]:
    return map(job, progress(ops, "Generating"))


def on_all_cores(job: Callable[[Op], Answer], ops: Sequence[Op]) -> Iterator[Answer]:
    """In order. The work starts at once, before the first answer is asked for."""
    cores = os.cpu_count() or 1
    if cores == 1:
        return on_one_core(job, ops)
    from multiprocessing import get_context  # slow to import

    processes = min(cores, len(ops) // _OPS_PER_PROCESS + 1, _MOST_PROCESSES)
    # Ctrl-C is for this process, which then ends the others.
    pool = get_context("fork").Pool(processes, signal.signal, (signal.SIGINT, signal.SIG_IGN))
    answers = pool.imap(job, ops)

    def in_order() -> Iterator[Answer]:
        with pool:
            for _ in progress(ops, "Generating"):
                yield next(answers)

    return in_order()
