"""Running PyPTO in a child process.

PyPTO keeps process-wide state, can end the process on an error, writes into the working directory and
HOME, and its verifier's memory grows with loop trips times tensor size.
"""

import ctypes
import gc
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from opreg.errors import ToolchainError

MEMORY_LIMIT = 4 << 30  # beyond what the parent already holds
TIME_LIMIT = 600
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


class PyptoError(ToolchainError):
    """PyPTO rejected a program, or crashed or ran out of time or memory on it."""


@contextmanager
def isolated(job: Callable[[Path], None]) -> Iterator[Path]:
    """Runs `job(folder)` in a forked child, and yields the scratch folder with what the job left there."""
    with TemporaryDirectory(prefix="opreg-pypto-") as name:
        folder = Path(name)
        child = multiprocessing.get_context("fork").Process(target=_confined, args=(job, folder))
        child.start()
        try:
            child.join(TIME_LIMIT)
            status = child.exitcode
        finally:
            child.kill()
            child.join()
        if status != 0:
            outcome = f"took over {TIME_LIMIT} s" if status is None else f"ended with status {status}"
            limit = f"{MEMORY_LIMIT >> 30} GiB"
            raise PyptoError(f"PyPTO {outcome} on the CPU, where it may use {limit}:\n{_errors(folder)}")
        yield folder


def _confined(job: Callable[[Path], None], folder: Path) -> None:
    os.chdir(folder)
    # Only on stdout does PyPTO say why a pass failed.
    os.environ.update(HOME=str(folder), ASCEND_SLOG_PRINT_TO_STDOUT="1")
    console = os.open("console.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(console, 1)
    os.dup2(console, 2)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + MEMORY_LIMIT, held + MEMORY_LIMIT))
    _shrink_thread_stacks()
    _avoid_page_faults()
    torch.set_num_threads(1)  # the parent's thread pool does not survive the fork
    status = 0
    try:
        job(folder)
    except BaseException as error:
        # PyPTO compiles even a program that failed to record, and that second error hides the first.
        while error.__context__:
            error = error.__context__
        (folder / "error.txt").write_text(f"{type(error).__name__}: {error}\n")
        status = 1
    ctypes.CDLL(None).fflush(None)
    os._exit(status)


def _shrink_thread_stacks() -> None:
    """Code generation starts 128 threads for each loop, and their stacks count against the limit."""
    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 20))
    libc.pthread_setattr_default_np(attributes)


def _avoid_page_faults() -> None:
    """They would take half of the child's time."""
    gc.disable()  # a collection writes to every object, and so copies the parent's pages
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # with these two, freed tensors stay in the heap
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _errors(folder: Path) -> str:
    """The child's messages, less native stack frames and mismatches against the stand-in golden."""
    texts = [path.read_text(errors="replace") for path in sorted(folder.glob("*.txt"), reverse=True)]
    lines = "\n".join(texts).splitlines()
    kept = [line[:400] for line in lines if line.strip() and "[0x" not in line and "VERIFY" not in line]
    return "\n".join(kept if len(kept) <= 20 else [*kept[:10], "...", *kept[-10:]])
