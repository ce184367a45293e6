"""Run one step of the report in a process of its own, which may crash or hang without ending the report."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass(frozen=True)
class Finished:
    output: str
    fault: str | None  # how it ended, unless it ended well
    has_hung: bool = False


def run_watched(
    command: Sequence[str],
    folder: Path,
    environ: Mapping[str, str],
    patience: float,
    on_output: Callable[[str], None] | None = None,
) -> Finished:
    """It is stopped, with all that it started, once it has printed nothing for `patience` seconds.

    `on_output` gets all that it has printed so far, each time that there is more.
    """
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            return Finished("", str(error))
        try:
            status, output = _watch(process, log.fileno(), patience, on_output)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver cannot die
                process.wait(timeout=10)
    if status is None:
        return Finished(output, f"stopped after {patience:g} seconds of silence", has_hung=True)
    if status < 0:
        return Finished(output, f"killed by {signal.Signals(-status).name}")
    return Finished(output, f"exit status {status}" if status else None)


def _watch(
    process: "subprocess.Popen[bytes]", log: int, patience: float, on_output: Callable[[str], None] | None
) -> tuple[int | None, str]:
    """Its exit status, or None if it fell silent, and its output."""
    status, printed, last_heard = None, b"", time.monotonic()
    while status is None and time.monotonic() - last_heard < patience:
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(timeout=_SECONDS_BETWEEN_LOOKS)
        if more := os.pread(log, os.fstat(log).st_size - len(printed), len(printed)):
            printed, last_heard = printed + more, time.monotonic()
            if on_output:
                on_output(printed.decode(errors="replace"))
    return status, printed.decode(errors="replace")
