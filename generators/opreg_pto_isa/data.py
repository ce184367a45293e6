"""Writes a testcase's data. Each generated gen_data.py calls this."""

from dataclasses import replace
from pathlib import Path

from opreg.op import Op
from opreg.runtime.dispatch import Plan
from opreg.testing import Leeway, Tiler, gtest
from opreg.testing.gtest.data import Argument
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported
from opreg_pto_isa.launcher import Launcher
from opreg_pto_isa.support._parameters import values
from opreg_pto_isa.tiling import SIMULATED_CORES, tiling

SIMULATOR_PROGRAM = "testcases"
CORES_FILE = "vector_cores.txt"


def program_name(op: Op, build: Path) -> str:
    """Our simulator build has one program for all ops; any other build has one for each."""
    return SIMULATOR_PROGRAM if (build / "bin" / SIMULATOR_PROGRAM).exists() else folder_name(op.name)


def write_cases(op: Op, build: Path) -> None:
    """A call's program depends on the number of cores, so it is asserted only in a build that tells it."""
    launcher, told = Launcher(op, supported(op)), build / CORES_FILE
    tiles = tiler(launcher, int(told.read_text()) if told.exists() else SIMULATED_CORES)
    cases = gtest.gtest_cases(op, launcher.variants, tiles, lambda case: arguments(launcher, case.plan))
    if not told.exists():
        cases = (
            replace(c, arguments={k: v for k, v in c.arguments.items() if k != "program"}) for c in cases
        )
    gtest.write_suite(build, gtest.suite_name(op), cases, program_name(op, build))


def tiler(launcher: Launcher, cores: int) -> Tiler:
    return Tiler(
        choose=lambda _, plan: tiling(launcher.signature, plan, launcher.lanes, cores, launcher.programs),
        programs=lambda _: launcher.programs,
        leeway=Leeway(limited_domains=True),
    )


def arguments(launcher: Launcher, plan: Plan) -> dict[str, Argument]:
    """What harness.h reads from a case.txt."""
    lines = []
    for value in values(tuple(launcher.parameters), plan):
        if isinstance(value, str):
            lines.append(f"tensor {value}")
        elif isinstance(value, tuple):
            lines.append(f"dims {' '.join(map(str, value))}")
        else:
            lines.append(f"number {0 if isinstance(value, float) else int(value)} {float(value)}")
    if launcher.temporaries:
        lines.append("workspace")
    fields: dict[str, Argument] = {f"argument.{k}": line for k, line in enumerate(lines)}
    counts = {"arguments": len(lines), "temporaries": launcher.temporaries}
    return {"dtypes": list(plan.dtypes.values()), **counts, **fields}
