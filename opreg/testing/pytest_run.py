"""Run generated pytest files over all cores, and count what ran where."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from opreg.backend import Report
from opreg.board import usable_boards
from opreg.errors import ToolchainError

NONE_COLLECTED = 5  # an exit status of pytest
MANY_FILES = 30
_ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # each core has a process, from which idle threads would take time


def run_pytest(
    paths: Sequence[Path],
    env: Mapping[str, str] | None = None,
    args: Sequence[str] = (),
    *,
    on_host: bool = False,
) -> Report:
    """A test says where it ran with `record_property("place", ...)`. A skip counts as not run.

    Tests that never open a device say so with `on_host`, and get every core even beside a board.
    """
    if not paths:
        return Report()
    if not find_spec("pytest"):
        raise ToolchainError("generated tests need pytest: pip install pytest pytest-xdist")
    if len(paths) < MANY_FILES or (usable_boards() and not on_host):
        return _run([*_workers(on_host), *args, *map(str, paths)], env or {})

    # Each of xdist's workers would derive the cases of every file, so here each process gets its own files.
    count = min(int(os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS") or os.cpu_count() or 1) or 1, len(paths))
    print(f"Running {len(paths)} test files in {count} processes", flush=True)

    def run_share(k: int) -> Report:
        own = {**(env or {}), "PYTEST_XDIST_WORKER": f"gw{k}"}  # which also chooses among several GPUs
        return _run([*args, *map(str, paths[k::count])], own, prints_at_end=True)

    with ThreadPoolExecutor(count) as pool:
        return sum(pool.map(run_share, range(count)), Report())


def _run(arguments: Sequence[str], env: Mapping[str, str], prints_at_end: bool = False) -> Report:
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
        command += [f"--junitxml={results}", "-o", "junit_family=xunit1", *arguments]
        output = subprocess.PIPE if prints_at_end else None
        done = subprocess.run(
            command, env={**_ONE_THREAD, **os.environ, **env}, stdout=output, errors="replace", check=False
        )
        print(done.stdout or "", end="", flush=True)
        tests = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        for test in tests:
            if test.find("failure") is not None or test.find("error") is not None:
                report.failed += 1
            elif (skip := test.find("skipped")) is not None:
                report.not_run[skip.get("message", "skipped")] += 1
            else:
                places = [p.get("value", "") for p in test.iter("property") if p.get("name") == "place"]
                report.passed.update(places or ["on the CPU"])
    if done.returncode not in (0, NONE_COLLECTED):
        report.failed = max(report.failed, 1)
    return report


def _workers(on_host: bool) -> list[str]:
    """A board's host has hundreds of cores, and each process that opens the board takes its memory."""
    if not find_spec("xdist"):
        print("pytest-xdist is not installed, so the tests run in one process", flush=True)
        return []
    boards = 0 if on_host else usable_boards()
    return ["-n", str(boards or "auto")]
