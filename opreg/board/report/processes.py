"""Run one step of the report in a process of its own, which may crash or hang without ending the report."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_LOOKS_PER_PATIENCE = 10


@dataclass(frozen=True)
class Finished:
    output: str
    fault: str | None  # how it ended, unless it ended well
    has_hung: bool = False


def run_watched(
    command: Sequence[str], folder: Path, environ: Mapping[str, str], patience: float
) -> Finished:
    """It is stopped, with all that it started, once it has printed nothing for `patience` seconds."""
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
            status = _wait(process, log.fileno(), patience)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver cannot die
                process.wait(timeout=10)
        log.seek(0)
        output = log.read().decode(errors="replace")
    if status is None:
        return Finished(output, f"stopped after {patience:g} seconds of silence", has_hung=True)
    if status < 0:
        return Finished(output, f"killed by {signal.Signals(-status).name}")
    return Finished(output, f"exit status {status}" if status else None)


def _wait(process: "subprocess.Popen[bytes]", log: int, patience: float) -> int | None:
    """Its exit status, or None if it fell silent."""
    size, last_heard = 0, time.monotonic()
    while time.monotonic() - last_heard < patience:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(timeout=patience / _LOOKS_PER_PATIENCE)
        if os.fstat(log).st_size != size:
            size, last_heard = os.fstat(log).st_size, time.monotonic()
    return None
