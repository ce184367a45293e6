"""The programs and tiles that the generated launcher gives a call on Ascend, for `opreg explain --shape`."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opreg.board import Chip
from opreg.costs import Tiled
from opreg.ir import axes_in
from opreg.op import Op, StepGraphs, Variant
from opreg.runtime.dispatch import REST, Plan
from opreg.runtime.importing import import_generated
from opreg.schedule import Program, schedule
from opreg_triton.commands.shared import generated_folder
from opreg_triton.cube import source as cube
from opreg_triton.lowering import families_of
from opreg_triton.nests import source as nests
from opreg_triton.strided.source import with_kept
from opreg_triton.target import HELPERS, TRITON

# One step's held kernel may carry the first stage of another's split sum.
_RIDING = {"carrying": "held", "riding": "split"}
# A helper such as `tanh` is one call in a kernel, and many instructions.
_WITHOUT_HELPERS = replace(
    TRITON,
    native={
        name: [dtype for dtype in dtypes if (name, dtype) not in HELPERS]
        for name, dtypes in TRITON.native.items()
    },
)


def tiled(op: Op, plan: Plan, chip: Chip) -> list[Tiled]:
    folder = generated_folder([op])
    operator = import_generated(folder, op.name).OPERATOR
    machine = import_generated(folder, "_machine").Machine("npu", chip.family.arch, chip.vector_cores)
    plan = operator.launched_plan(plan, machine)
    calls = operator.calls(plan, machine)
    kernels = [launch.kernel for launch in operator.work(plan, machine).launches]
    is_fused = len(kernels) < len(calls)
    joint = next((each.joint for each in operator.fused if each.joint and each.joint.kernel in kernels), None)
    hosts = [call for call in calls.values() if call.tiling.program == "carrying"]
    found: list[Tiled] = []
    earlier: set[str] = set()  # the ports that steps have hoisted so far
    for number, call in calls.items():
        step, name = op.steps[number], call.tiling.program
        own = call.call if name in _RIDING else call
        hoisted = _hoisted(op, step, call, joint)
        at_hand = call.plan.ports.keys() & hosts[0].plan.ports if name == "riding" else hoisted & earlier
        earlier |= hoisted
        counted = Tiled(
            _program(op, step, op.variant_of(plan), _RIDING.get(name, name)),
            call.plan,
            _tiles(op, step, own),
            chip.vector_cores // 2 if step.has_dot else chip.vector_cores,
            own.tile.shares if name in _RIDING else call.tiling.shares,
            in_stretches=not step.has_dot,
            kept_tiles=sys.maxsize if name == "kept" else 0,
            joins_last_launch=bool(found) and (is_fused or name == "riding"),
            at_hand=at_hand,
            hoisted=hoisted,
        )
        found.append(counted)
    return found


def _hoisted(op: Op, step: StepGraphs, call: Any, joint: Any) -> set[str]:
    """The ports that a joint kernel, or one that goes by row, loads outside its inner loop."""
    if joint and step.number in joint.steps:
        inner = axes_in(group for group in step.groups if not group.reduced).difference(joint.axes)
    elif not op.signature.steps and call.is_by_row:
        inner = frozenset(step.groups[-1].axes)
    else:
        return set()
    loads = [load for graph in step.graphs.values() for load in graph.leaves("load")]
    return {load.value for load in loads if load.along.isdisjoint(inner)}


def _program(op: Op, step: StepGraphs, variant: Variant, name: str) -> Program:
    (family,) = families_of(op, [variant], _WITHOUT_HELPERS, step)
    if step.has_dot:
        programs = tuple(cube.programs_of(op, family))
    elif op.signature.steps:
        programs = nests.programs_of(op, family)
    else:
        programs = tuple(with_kept(schedule(family.graph, online=True, skips_loops=True).programs()))
    return next(program for program in programs if program.name == name)


def _tiles(op: Op, step: StepGraphs, call: Any) -> Mapping[tuple[str, ...], int]:
    if not op.signature.steps:
        grid = tuple(group.name for group in step.groups if not group.reduced)
        if call.tiling.rows is None:
            return {grid: call.tiling.columns}
        rows, columns = min(call.rows.extent, call.tiling.rows), min(call.columns.extent, call.tiling.columns)
        return {grid: rows, (step.groups[-1].name,): columns} if call.axes.reduces else {grid: rows * columns}

    if step.has_dot:
        lengths = [
            (axis, min(run.extent, call.tiling.blocks.get(axis, 1))) for axis, run in call.runs.items()
        ]
    else:
        lengths = [(axis.covers[0], min(call.extents[axis], n)) for axis, n in call.tile.blocks.items()]
    return {
        (group.name,): math.prod(
            length for axis, length in lengths if (REST if axis.startswith(REST) else axis) in group.axes
        )
        for group in step.groups
    }
