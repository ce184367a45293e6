"""Writes a testcase's data. Each generated gen_data.py calls this."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan, step_plans
from opreg.testing import Leeway, Tiler, Tiling, gtest
from opreg.testing.gtest.data import Argument
from opreg_pto_isa.files import folder_name
from opreg_pto_isa.kernels import supported
from opreg_pto_isa.launcher import Launcher, launchers
from opreg_pto_isa.support._parameters import Value, calls_for
from opreg_pto_isa.tiling import SIMULATED_CORES, tiling

SIMULATOR_PROGRAM = "testcases"
CORES_FILE = "vector_cores.txt"


def write_cases(op: Op, build: Path) -> None:
    """A call's program depends on the number of cores, so it is asserted only in a build that tells it."""
    variants, told = tuple(supported(op)), build / CORES_FILE
    steps = launchers(op, variants)
    tiles = tiler(op, steps, int(told.read_text()) if told.exists() else SIMULATED_CORES)
    cases = gtest.gtest_cases(op, variants, tiles, lambda case: _arguments(op, steps, case.plan))
    if not told.exists():
        cases = (
            replace(c, arguments={k: v for k, v in c.arguments.items() if k != "program"}) for c in cases
        )
    # Our simulator build has one program for all ops; any other build has one for each.
    program = SIMULATOR_PROGRAM if (build / "bin" / SIMULATOR_PROGRAM).exists() else folder_name(op.name)
    gtest.write_suite(build, gtest.suite_name(op), cases, program)


def tiler(op: Op, steps: Mapping[int, Launcher], cores: int) -> Tiler:
    def choose(variant: Variant, plan: Plan) -> Tiling | list[Tiling]:
        tilings = []
        for number, own in step_plans(op.signature, plan):
            launcher = steps[number]
            groups, interface = launcher.step.groups, launcher.interface
            program, cuts = tiling(
                groups,
                interface.by_row,
                interface.windows,
                own,
                launcher.lanes,
                cores,
                launcher.programs(variant),
            )
            tilings.append(Tiling(_prefix(launcher) + program, cuts))
        return tilings if op.signature.steps else tilings[0]

    def programs(variant: Variant) -> list[str]:
        found = []
        for launcher in steps.values():
            own = launcher.programs(variant) if variant in launcher.variants else []
            if launcher.interface.reads_temporaries and "streamed" in own:
                own = [name for name in own if name != "held"]  # no case can make a temporary's rows dense
            found += [_prefix(launcher) + name for name in own]
        return found

    return Tiler(choose, programs, Leeway(limited_domains=True))


def _prefix(launcher: Launcher) -> str:
    """It tells the programs of several steps apart, as harness.h does from a call's key."""
    return f"{launcher.namespace} " if launcher.namespace else ""


def _arguments(op: Op, steps: Mapping[int, Launcher], plan: Plan) -> dict[str, Argument]:
    """What harness.h reads from a case.txt."""
    planned, scratch = calls_for(op.signature, {number: each.launch for number, each in steps.items()}, plan)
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
