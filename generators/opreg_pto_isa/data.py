"""Writes a testcase's data. Each generated gen_data.py calls this."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.testing import Budget, Leeway, Tiler, Tiling, gtest
from opreg.testing.gtest.data import Argument
from opreg_pto_isa.choosing import chosen, required_programs
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported
from opreg_pto_isa.launcher import Launcher, launchers
from opreg_pto_isa.support._parameters import Value, calls_for
from opreg_pto_isa.tiling import SIMULATED_CORES

SIMULATOR_PROGRAM = "testcases"
CORES_FILE = "vector_cores.txt"
_BUDGET = Budget(nodes=9_000)  # the replay of its trace takes most of a case's time


def write_cases(op: Op, build: Path) -> None:
    """A call's program depends on the number of cores, so it is asserted only in a build that tells it."""
    variants, told = tuple(supported(op)), build / CORES_FILE
    steps = launchers(op, variants)
    tiles = tiler(steps, int(told.read_text()) if told.exists() else SIMULATED_CORES)
    cases = gtest.gtest_cases(op, variants, tiles, lambda case: _arguments(steps, case.plan))
    if not told.exists():
        cases = (
            replace(c, arguments={k: v for k, v in c.arguments.items() if k != "program"}) for c in cases
        )
    # Our simulator build has one program for all ops; any other build has one for each.
    program = SIMULATOR_PROGRAM if (build / "bin" / SIMULATOR_PROGRAM).exists() else folder_name(op.name)
    gtest.write_suite(build, gtest.suite_name(op), cases, program)


def tiler(found: Sequence[Launcher], cores: int, strided_outputs: bool = True) -> Tiler:
    def choose(variant: Variant, plan: Plan) -> Tiling | list[Tiling]:
        tilings = [tiling for launch in chosen(found, variant, plan, cores) for tiling in launch.tilings]
        return tilings if found[0].op.signature.steps else tilings[0]

    def programs(variant: Variant) -> list[str]:
        own = (launcher for launcher in found if variant in launcher.variants)
        return [
            program for launcher in own for program in required_programs(launcher, variant, strided_outputs)
        ]

    return Tiler(choose, programs, Leeway(limited_domains=True), _BUDGET)


def _arguments(found: Sequence[Launcher], plan: Plan) -> dict[str, Argument]:
    """What harness.h reads from a case.txt."""
    planned, scratch = calls_for(found[0].op.signature, [launcher.launch for launcher in found], plan)
    fields: dict[str, Argument] = {"calls": len(planned), "scratch": list(scratch)}
    fields |= {f"scratch.{name}": size for name, size in scratch.items()}
    for number, (key, values) in enumerate(planned):
        fields |= {f"call.{number}": key, f"call.{number}.arguments": len(values)}
        fields |= {f"call.{number}.{position}": _line(value) for position, value in enumerate(values)}
    return fields


def _line(value: Value) -> str:
    if isinstance(value, str):
        return f"tensor {value}"
    if isinstance(value, tuple):
        return f"dims {' '.join(map(str, value))}"
    return f"number {0 if isinstance(value, float) else int(value)} {float(value)}"
