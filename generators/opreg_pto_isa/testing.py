"""Builds and runs the generated gtests. Without a board, also checks what the simulator cannot."""

import contextlib
import runpy
import shutil
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from opreg.backend import Report
from opreg.board import Device, find_board, usable_boards
from opreg.cache import digest
from opreg.op import Op
from opreg.testing import gtest, tier
from opreg_pto_isa import checker
from opreg_pto_isa.building import configured
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported

SMALLEST_UB_BYTES = 192 * 1024
FAULTS_SHOWN = 5

_FAULTS: dict[str, list[checker.Fault]] = {}  # by the digest of what a core issued


def test(folder: Path, ops: Sequence[Op]) -> Report:
    board = find_board()
    with configured(folder, ops, board) as build:
        print(f"pto-isa: building in {build.folder}", flush=True)
        if tier() == "full":
            outcomes = run_in_batches(build, folder, ops, board)
        else:
            outcomes = _run_and_check(build, folder, ops, board)
        if board:
            return gtest.report(outcomes, "on a board")
        simulated = gtest.report(outcomes, "in a simulator")
        return simulated + _compile_for_a2a3(build, ops, has_bfloat16=not simulated.not_run)


def run_in_batches(
    build: gtest.Build, folder: Path, ops: Sequence[Op], board: Device | None
) -> list[gtest.Outcome]:
    """Keeps the data of failed cases only: in the full tier, one op's can take gigabytes."""
    outcomes, size = [], 2 * gtest.jobs()
    for start in range(0, len(ops), size):
        for outcome in _run_and_check(build, folder, ops[start : start + size], board):
            if outcome.status == "passed":
                shutil.rmtree(build.folder / outcome.case)
            outcomes.append(outcome)
    return outcomes


def _run_and_check(
    build: gtest.Build, folder: Path, ops: Sequence[Op], board: Device | None
) -> list[gtest.Outcome]:
    outcomes = run_gtests(build, folder, ops, _boards(board))
    return outcomes if board else with_traces_checked(build, outcomes)


def run_gtests(
    build: gtest.Build, folder: Path, ops: Sequence[Op], boards: Sequence[int] = ()
) -> list[gtest.Outcome]:
    names = [folder_name(op.name) for op in ops]
    build.compile()
    with ProcessPoolExecutor(gtest.jobs()) as pool:
        list(pool.map(partial(_write_data, build.folder), [folder / name / "gen_data.py" for name in names]))
    return build.test(names, boards)


def with_traces_checked(build: gtest.Build, outcomes: Sequence[gtest.Outcome]) -> list[gtest.Outcome]:
    """A case with the right values still fails if the replay of its instructions finds a fault."""
    with ProcessPoolExecutor(gtest.jobs()) as pool:
        return list(pool.map(partial(_with_trace_checked, build.folder), outcomes, chunksize=32))


def _boards(current: Device | None) -> Sequence[int]:
    if current is None:
        return ()
    return range(usable_boards()) if usable_boards() > 1 else [current.index]


def _compile_for_a2a3(build: gtest.Build, ops: Sequence[Op], has_bfloat16: bool) -> Report:
    """As both of bisheng's passes would see the kernels. Counts each op once for each choice of dtypes."""
    build.compile(["host-pass"])
    variants = [variant for op in ops for variant in supported(op)]
    try:
        build.compile(["a2a3-headers"])
    except gtest.BuildError:
        return Report(not_run=Counter({"these A2/A3 headers do not compile on the host": len(variants)}))
    build.compile(["a2a3-kernels"])
    compiled = sum(has_bfloat16 or "bfloat16" not in variant.tensors.values() for variant in variants)
    return Report(Counter({"through the compiler only (A2/A3 headers)": compiled}))


def _write_data(build: Path, script: Path) -> None:
    with contextlib.chdir(build):
        runpy.run_path(str(script), run_name="__main__")


def _with_trace_checked(build: Path, outcome: gtest.Outcome) -> gtest.Outcome:
    if outcome.status != "passed":
        return outcome
    trace = build / outcome.case / "trace.txt"
    with trace.open() as lines:
        faults = sorted({fault for core in checker.cores(lines) for fault in _faults(core)})
    if not faults:
        return outcome
    shown = [f"The values are right, but a board could get them wrong ({trace}):", *faults[:FAULTS_SHOWN]]
    return replace(outcome, status="failed", output="\n  ".join(map(str, shown)))


def _faults(core: str) -> list[checker.Fault]:
    """Cores and cases often issue the same. A trace may be huge, so only its digest is kept."""
    key = digest(core)
    if key not in _FAULTS:
        _FAULTS[key] = checker.check(map(checker.parse, core.splitlines()), SMALLEST_UB_BYTES)
    return _FAULTS[key]
