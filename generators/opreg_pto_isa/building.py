"""Configures the generated CMake project, for a board if there is one and else for the simulator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from opreg.board import Device, family_of
from opreg.op import Op
from opreg.testing import gtest
from opreg_pto_isa import headers
from opreg_pto_isa.data import CORES_FILE
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.support._library import simulator_compiler
from opreg_pto_isa.tiling import SIMULATED_CORES


@contextmanager
def configured(folder: Path, ops: Sequence[Op], board: Device | None) -> Iterator[gtest.Build]:
    options = {
        "PTO_ISA_INCLUDE": str(headers.find().include),
        "TEST_CASES": ";".join(sorted(folder_name(op.name) for op in ops)),
    }
    if board:
        options |= {"RUN_MODE": "npu", "ARCH": family_of(board.name).arch}
    with gtest.configured(folder, options, compiler=None if board else simulator_compiler()) as build:
        (build.folder / CORES_FILE).write_text(str(board.vector_cores if board else SIMULATED_CORES))
        yield build
