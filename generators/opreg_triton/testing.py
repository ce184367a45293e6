"""What the generated tests call: their cases, and the check of one."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, cycle
from typing import Any

import pytest

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.testing import Case, Tiler, Tiling, check_case, check_program, derive_cases, sharing, tier
from opreg.testing.derive import MOST_ELEMENTS
from opreg.testing.dot_cases import aligned, shared_out
from opreg.testing.each_program import fineness
from opreg.testing.sketch import Sketch
from opreg.testing.tensors import poisoned_allocations, torch_kernel
from opreg.testing.tiles import Probe
from opreg_triton.ascend.planner import compiled_layouts
from opreg_triton.ascend.poison import poisoning
from opreg_triton.loading import choose_device

# CUDA compiles other code where 16 divides the extents, and the derived cases are mostly odd.
ALIGNED = (Sketch((48, 80)), Sketch((2, 16, 48), "row", dim=1))
# And other code again for a call that is not brief, by the factor of its width and the lanes that it fills.
LARGE = (Sketch((700, 1601)), Sketch((210, 5122)), Sketch((420, 2560)), Sketch((3000, 364)))
# For the aligned kernel: rows with every lead, and some that their lead takes into the next eighth of a tile.
STARTING_ANYWHERE = (Sketch((9, 24_583)), Sketch((34, 40_957)), Sketch((33, 50_258), in_place=0))
_LONG_ENOUGH_TO_SPLIT = 2**16
_MANY_CORES = 48  # as a 910B has
_ON_MANY_CORES = f"-cores{_MANY_CORES}"  # ends the name of a case that is launched for so many
_PLACES = {"npu": "on a board", "cuda": "on a GPU", "cpu": "in a simulator (Triton's interpreter)"}


def cases_for(op: Op, function: Callable[..., Any]) -> list[Case]:
    """Cases at the edges of the tiles that the schedule in force chooses."""
    operator = sys.modules[function.__module__].OPERATOR
    machine = _machine(operator)
    variants = [variant for variant in op.variants if variant.key in operator.by_variant]
    tiler = _tiler(op, operator, machine)
    cases = derive_cases(op, variants, tiler)
    if machine.is_cuda and op.signature.has_dot:  # for the copy engine
        narrow = cycle(variant for variant in variants if "float32" not in variant.dtypes.values())
        fitted = (sketch.fit(op, variant) for sketch, variant in zip(aligned(op), narrow, strict=False))
        cases += map(tiler.placed, filter(None, fitted))
    if machine.arch == "cuda":
        kinds = (ALIGNED, LARGE) if machine.is_cuda and not op.signature.steps else (ALIGNED,)
        for turn, variant in enumerate(variants):
            sketches = chain(*kinds) if tier() == "full" else [kind[turn % len(kind)] for kind in kinds]
            if not op.signature.steps and operator.family(variant.key, machine).aligned is not None:
                sketches = [*sketches, *STARTING_ANYWHERE]
            cases += map(tiler.placed, filter(None, (sketch.fit(op, variant) for sketch in sketches)))
    if machine.kind == "cpu" and op.signature.has_dot and not sharing.is_thin():
        cases += _on_many_cores(op, variants, _tiler(op, operator, machine._replace(cores=_MANY_CORES)))
    return list({case.name: case for case in cases}.values())


def _on_many_cores(op: Op, variants: Sequence[Variant], tiler: Tiler) -> Iterator[Case]:
    """The interpreter's few cores split a product in two at most, and never one of several matrices."""
    probe = Probe(op, max(variants, key=fineness), tiler, MOST_ELEMENTS["quick"])
    for case in filter(None, (sketch.fit(op, probe.variant) for sketch in shared_out(probe))):
        yield replace(tiler.placed(case), name=case.name + _ON_MANY_CORES)


def _tiler(op: Op, operator: Any, machine: Any) -> Tiler:
    def choose(variant: Variant, plan: Plan) -> list[Tiling]:
        calls = operator.calls(operator.launched_plan(plan, machine), machine).items()
        return [Tiling(operator.program_name(step, call.tiling.program), call.cuts) for step, call in calls]

    def programs(variant: Variant) -> list[str]:
        names, kernels = [], []
        for step in operator.by_variant[variant.key]:
            own = operator.family(variant.key, machine, step).programs
            if not _keeps_rows(op, operator, variant, machine):
                own.pop("kept", None)
            names += [operator.program_name(step, program) for program in _reachable(op, step, list(own))]
            kernels += [(step, stages[0]) for stages in own.values()]
        rides = [ride for ride in operator.rides if ride.host in kernels and ride.rider in kernels]
        return names + [operator.program_name(ride.host[0], "carrying") for ride in rides]

    return Tiler(choose, programs)


def _keeps_rows(op: Op, operator: Any, variant: Variant, machine: Any) -> bool:
    _, tiles = next(iter(operator.by_variant[variant.key].values()))
    budgets = dict(zip(compiled_layouts(op), tiles.get(machine.arch, ()), strict=False))
    return machine.has_slices and bool(budgets.get("kept"))


def _reachable(op: Op, step: int, programs: list[str]) -> list[str]:
    """Those that some case must take. Whether a bounded row ever outgrows a tile depends on the machine."""
    if "atomic" in programs:
        return ["atomic"]
    if "cooperative" in programs:
        # Only gigabytes are streamed, and only rows far longer than the cases of an op with forms are split.
        unreached = ("streamed", "split") if op.forms else ("streamed",)
        return [program for program in programs if program not in unreached]
    row = [group for group in op.steps[step].groups if group.reduced and not group.nested]
    is_bounded = any(group.bound for group in row)
    if "held" not in programs:  # attention bounds its keys only so that a position fits int32
        is_bounded = all(group.bound and group.bound < _LONG_ENOUGH_TO_SPLIT for group in row)
    return programs[:1] if op.signature.steps and is_bounded else programs


def check(case: Case, function: Callable[..., Any], request: pytest.FixtureRequest) -> None:
    __tracebackhide__ = True
    operator = sys.modules[function.__module__].OPERATOR
    device, machine = choose_device(), machine_for(case, operator)
    schedule = "cuda" if machine.arch == "cuda" else "ascend"
    place = _PLACES[device.kind]
    if device.kind == "cuda":
        place += f", with the {'CUDA' if schedule == 'cuda' else 'Ascend'} schedule"

    repeat = f"OPREG_TIER={tier()} OPREG_SCHEDULE={schedule} pytest '{request.path}::{request.node.name}'"
    package = sys.modules[function.__module__].__package__
    launching, copies = sys.modules[f"{package}._launcher"], sys.modules[f"{package}._copies"]
    launched = _watch(launching.Launcher)
    launched.clear()

    def launch_for_machine(out: Any, **arguments: Any) -> None:
        plan = operator.launched_plan(case.plan, machine)
        launcher = launching.launcher_of(plan, operator.work(plan, machine), machine, str(device))
        copied = copies.copied_for(case.plan, operator.calls(case.plan, machine))
        outputs = out if isinstance(out, tuple) else [out]
        launch = copies.through_copies(launcher, operator.signature, copied)
        launch([*map(arguments.get, case.shapes), *outputs])

    called = function if machine == _machine(operator) else launch_for_machine
    with poisoning(), poisoned_allocations():
        check_case(case, torch_kernel(called, device), repeat)
    if operator.has_overflowed(case.variant.key):  # the cases were derived for the planned tiles
        place += ", with smaller tiles after an overflow"
    else:
        check_program(case, " + ".join(launched) or None)
    request.node.user_properties.append(("place", place))


@cache
def _watch(launcher: Any) -> list[str]:
    """A list in which a package's launcher leaves the programs of each call from now on."""
    launched: list[str] = []
    run = launcher.__call__

    def watched(self: Any, tensors: list[Any]) -> None:
        launched[:] = self.programs
        run(self, tensors)

    launcher.__call__ = watched
    return launched


def machine_for(case: Case, operator: Any) -> Any:
    machine = _machine(operator)
    return machine._replace(cores=_MANY_CORES) if case.name.endswith(_ON_MANY_CORES) else machine


def _machine(operator: Any) -> Any:
    import torch

    return sys.modules[type(operator).__module__].machine_of(torch.device(str(choose_device())))
