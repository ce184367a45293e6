"""Writes a testcase's data. Each generated gen_data.py calls this."""

from pathlib import Path

from opreg.op import Op, Variant
from opreg.testing import gtest
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import lanes_for, supported
from opreg_pto_isa.registers import LONGEST_LINE

SIMULATOR_PROGRAM = "testcases"


def program_name(op: Op, build: Path) -> str:
    """Our simulator build has one program for all ops; any other build has one for each."""
    return SIMULATOR_PROGRAM if (build / "bin" / SIMULATOR_PROGRAM).exists() else folder_name(op)


def write_cases(op: Op, build: Path) -> None:
    variants = supported(op)
    lanes = lanes_for(op, variants)

    def tile(variant: Variant, layout: str) -> tuple[int, int]:
        """The tiles of `Tiling` in launch.h. Dtypes take turns at the pitches."""
        pitch = (128, 32, 512)[variants.index(variant) % 3]
        return {
            "flat": (1, lanes),
            "tiles": (lanes // pitch, pitch),
            "rows": (min(lanes, LONGEST_LINE) // 32, lanes),
            "columns": (lanes // 128, 128),
            "strided": (1, lanes // 32),
        }[layout]

    gtest.write_suite(
        build, gtest.suite_name(op), gtest.gtest_cases(op, variants, tile), program_name(op, build)
    )
