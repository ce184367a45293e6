"""What the generated tests call: their cases, and the check of one."""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import pytest

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.testing import Case, Tiler, Tiling, check_case, check_program, derive_cases, tier
from opreg.testing.sketch import Sketch
from opreg.testing.tensors import torch_kernel
from opreg_triton.loading import choose_device
from opreg_triton.source import dtypes_key

# CUDA compiles other code where 16 divides the extents, and the derived cases are mostly odd.
ALIGNED = (Sketch((48, 80)), Sketch((2, 16, 48), "row", dim=1))
_PLACES = {"npu": "on a board", "cuda": "on a GPU", "cpu": "in a simulator (Triton's interpreter)"}


def cases_for(op: Op, function: Callable[..., Any]) -> list[Case]:
    """Cases at the edges of the tiles that the schedule in force chooses."""
    operator = sys.modules[function.__module__].OPERATOR
    machine = _machine(operator)
    variants = [variant for variant in op.variants if dtypes_key(variant) in operator.by_dtypes]

    def choose(variant: Variant, plan: Plan) -> Tiling:
        call = operator.call(plan, machine)
        return Tiling(call.tiling.program, _cuts(call))

    tiler = Tiler(choose, lambda variant: list(operator.family(variant.dtypes, machine).programs))
    cases = derive_cases(op, variants, tiler)
    for turn, variant in enumerate(variants if machine.arch == "cuda" else ()):
        sketches = ALIGNED if tier() == "full" else [ALIGNED[turn % 2]]
        cases += map(tiler.placed, filter(None, (sketch.fit(op, variant) for sketch in sketches)))
    return list({case.name: case for case in cases}.values())


def check(case: Case, function: Callable[..., Any], request: pytest.FixtureRequest) -> None:
    __tracebackhide__ = True
    operator = sys.modules[function.__module__].OPERATOR
    device, machine = choose_device(), _machine(operator)
    schedule = "cuda" if machine.arch == "cuda" else "ascend"
    place = _PLACES[device.kind]
    if device.kind == "cuda":
        place += f", with the {'CUDA' if schedule == 'cuda' else 'Ascend'} schedule"
    request.node.user_properties.append(("place", place))

    repeat = f"OPREG_TIER={tier()} OPREG_SCHEDULE={schedule} pytest '{request.path}::{request.node.name}'"
    launched = _watch(sys.modules[type(operator).__module__].Launcher)
    launched.clear()
    check_case(case, torch_kernel(function, device), repeat)
    programs = operator.family(case.variant.dtypes, machine).programs
    check_program(case, next((name for name, kernels in programs.items() if set(kernels) == launched), None))


@cache
def _watch(launcher: Any) -> set[Any]:
    """A set to which a package's launcher adds each kernel from now on."""
    launched: set[Any] = set()
    run = launcher.run

    def watched(self: Any, tensors: list[Any]) -> None:
        launched.update(launch.kernel for launch in self.work.launches)
        run(self, tensors)

    launcher.run = watched
    return launched


def _machine(operator: Any) -> Any:
    import torch

    return sys.modules[type(operator).__module__].machine_of(torch.device(str(choose_device())))


def _cuts(call: Any) -> list[tuple[int, int]]:
    """The extent and the tile of each run that a call cuts."""
    tiling = call.tiling
    if tiling.rows is None:
        return [(math.prod(run.extent for run in call.runs), tiling.columns)]
    cuts = [(call.rows.extent, tiling.rows), (call.columns.extent, tiling.columns)]
    if tiling.program == "split":
        cuts.append((call.columns.extent, call.share_length))
    return cuts + [(run.extent, 1) for run in reversed(call.runs[: max(call.last - 1, 0)])]
