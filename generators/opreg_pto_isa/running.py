"""Runs a kernel on the caller's arrays, by way of its gtest program and a case that admits any values."""

import subprocess
import tempfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from opreg.board import find_board
from opreg.dtypes import INTEGER_RANGES, Array
from opreg.errors import ToolchainError, Unsupported
from opreg.op import Op
from opreg.runtime.arrays import bind_arrays
from opreg.testing import gtest
from opreg_pto_isa.building import configured
from opreg_pto_isa.data import SIMULATOR_PROGRAM, arguments, program_name
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported
from opreg_pto_isa.launcher import Launcher

CASE = "case_given"


def run(
    op: Op,
    folder: Path,
    inputs: Mapping[str, Array | None],
    attrs: Mapping[str, Any],
    outputs: Mapping[str, Array],
) -> None:
    program, suite, plan = _built(op, folder), gtest.suite_name(op), bind_arrays(op.signature, inputs, attrs)
    anything = {name: _anything_like(output) for name, output in outputs.items()}
    arrays = {name: value for name, value in inputs.items() if isinstance(value, np.ndarray)}
    case = gtest.CaseData(CASE, arrays, anything, arguments(Launcher(op, supported(op)), plan))
    with tempfile.TemporaryDirectory() as scratch:
        gtest.write_suite(Path(scratch), suite, [case], program.name)
        data = Path(scratch, f"{suite}.{CASE}")
        done = subprocess.run(
            [program, f"--gtest_filter={suite}.{CASE}"], cwd=data, capture_output=True, text=True
        )
        if done.returncode:
            raise ToolchainError(f"the kernel of {op.name} failed:\n{done.stdout}{done.stderr}")
        if "[  SKIPPED ]" in done.stdout:
            raise Unsupported(
                "PTO-ISA's simulator has bfloat16 only with GCC 14 or later; name one in OPREG_PTO_CXX"
            )
        for number, output in enumerate(outputs.values(), 1):
            written = (data / f"output{number if number > 1 else ''}.bin").read_bytes()
            output[...] = np.frombuffer(written, output.dtype).reshape(output.shape)


@lru_cache(maxsize=256)
def _built(op: Op, folder: Path) -> Path:
    board = find_board()
    with configured(folder, [op], board) as build:
        build.compile([folder_name(op.name) if board else SIMULATOR_PROGRAM])
        return build.folder / "bin" / program_name(op, build.folder)


def _anything_like(output: Array) -> gtest.Expected:
    limits = INTEGER_RANGES.get(output.dtype.name, (-np.inf, np.inf))
    lower, upper = (np.full(output.shape, limit, output.dtype) for limit in limits)
    return gtest.Expected(lower, lower, upper, np.ones(output.shape, bool))
