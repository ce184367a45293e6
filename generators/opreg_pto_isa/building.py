"""Configures the generated CMake project, for a board if there is one and else for the simulator."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from opreg.board import Device, chip
from opreg.op import Op
from opreg.testing import gtest
from opreg_pto_isa import headers
from opreg_pto_isa.files import folder_name


def configured(folder: Path, ops: Sequence[Op], board: Device | None) -> AbstractContextManager[gtest.Build]:
    options = {
        "PTO_ISA_INCLUDE": str(headers.find().include),
        "TEST_CASES": ";".join(sorted(map(folder_name, ops))),
        **({"RUN_MODE": "npu", "ARCH": chip(board.name).family.arch} if board else {}),
    }
    return gtest.configured(folder, options)
