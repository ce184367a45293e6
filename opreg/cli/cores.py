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
    """In order."""
    processes = min(os.cpu_count() or 1, len(ops) // _OPS_PER_PROCESS, _MOST_PROCESSES)
    if processes < 2:
        yield from on_one_core(job, ops)
        return
    from multiprocessing import Pool  # slow to import

    # Ctrl-C is for this process, which then ends the others.
    with Pool(processes, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        answers = pool.imap(job, ops)
        for _ in progress(ops, "Generating"):
            yield next(answers)
