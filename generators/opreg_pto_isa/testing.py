"""Builds and runs the generated gtests. Without a board, also checks what the simulator cannot."""

import contextlib
import runpy
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from opreg.backend import Report
from opreg.board import find_board
from opreg.op import Op
from opreg.testing import gtest
from opreg.testing.gtest.cmake import _jobs as jobs
from opreg_pto_isa import checker
from opreg_pto_isa.building import configured
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported

SMALLEST_UB_BYTES = 192 * 1024
FAULTS_SHOWN = 5


def test(folder: Path, ops: Sequence[Op]) -> Report:
    board, names = find_board(), [folder_name(op) for op in ops]
    with configured(folder, ops, board) as build, ProcessPoolExecutor(jobs()) as pool:
        print(f"pto-isa: building in {build.folder}", flush=True)
        build.compile()
        list(pool.map(partial(_write_data, build.folder), [folder / name / "gen_data.py" for name in names]))
        outcomes = build.test(names)
        if board:
            return gtest.report(outcomes, "on a board")
        outcomes = list(pool.map(partial(_with_trace_checked, build.folder), outcomes, chunksize=32))
    report = gtest.report(outcomes, "in a simulator, with their synchronisation replayed")
    # A compiler that lacks bfloat16 has checked float16 in its place.
    dtypes = [variant.tensors.values() for op in ops for variant in supported(op)]
    compiled = sum("bfloat16" not in used or not report.not_run for used in dtypes)
    report.passed["through the compiler only, as kernels for the A2/A3 headers"] = compiled
    return report


def _write_data(build: Path, script: Path) -> None:
    with contextlib.chdir(build):
        runpy.run_path(str(script), run_name="__main__")


def _with_trace_checked(build: Path, outcome: gtest.Outcome) -> gtest.Outcome:
    if outcome.status != "passed":
        return outcome
    trace = build / outcome.case / "trace.txt"
    faults = sorted({fault for core in checker.cores(trace.read_text()) for fault in _faults(core)})
    if not faults:
        return outcome
    shown = [f"The values are right, but a board could get them wrong ({trace}):", *faults[:FAULTS_SHOWN]]
    return replace(outcome, status="failed", output="\n  ".join(map(str, shown)))


@lru_cache(maxsize=64)
def _faults(core: str) -> list[checker.Fault]:
    return checker.check(map(checker.parse, core.splitlines()), SMALLEST_UB_BYTES)
