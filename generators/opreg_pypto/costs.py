"""The programs and views that the launcher gives a call, for `opreg explain --shape`."""

from dataclasses import replace

from opreg.board import Chip
from opreg.costs import Tiled
from opreg.ir import Graph
from opreg.op import Op
from opreg.runtime.dispatch import Plan, step_plans
from opreg.schedule import Program, schedule
from opreg_pypto.kernels import holding, programs_of
from opreg_pypto.layouts import tensor_of
from opreg_pypto.lowering import lowered
from opreg_pypto.shares import lowered_late, to_split_early
from opreg_pypto.support._layouts import arrange


def tiled(op: Op, plan: Plan, chip: Chip) -> list[Tiled]:
    """The small launch of a scatter's targets is not counted apart."""
    variant, found = op.variant_of(plan), []
    for number, own in step_plans(op.signature, plan):
        fitting = [each for each in programs_of(op, (variant,)) if each.step == number]
        position, arrangement = arrange([each.layout for each in fitting], own)
        chosen = fitting[position]
        layout = chosen.layout
        form = layout.form(arrangement.extents, chosen.tiling, can_split=bool(chosen.split))

        scheduled = schedule(lowered(op, variant, number).expanded, online=True)
        program = scheduled.held
        if form.shares > 1 and scheduled.split:
            program = _split_early(op.steps[number].graphs[variant]) or scheduled.split
        elif layout.frames and layout.ordered and scheduled.streamed:
            program = scheduled.streamed
        program = replace(program, stages=tuple(stage.without_prologue() for stage in program.stages))

        tiles: dict[tuple[str, ...], int] = {}
        for groups, extent, view in zip(layout.groups, arrangement.extents, form.view, strict=True):
            if groups:
                # An axis of a product's row goes by its own name.
                known = groups if groups[0] in own.groups else (op.steps[number].groups[-1].name,)
                tiles[known] = tiles.get(known, 1) * min(extent, view)
        windows = {name: arrangement.window(name, own) for name in layout.spans}
        copied = [
            port
            for port in own.ports
            if (window := windows.get(tensor_of(op, port)))
            and window.tensor not in (None, *own.constants)
            and not window.is_dense
        ]
        cores = chip.vector_cores // 2 if layout.frames else chip.vector_cores
        found.append(Tiled(program, own, tiles, cores, form.shares, copied, loads_indices=True))
    return found


def _split_early(graph: Graph) -> Program | None:
    early = to_split_early(graph)
    split = schedule(early, online=True).split if early else None
    if split is None:
        return None
    stages = [
        replace(holding(lowered_late(stage)[1]), name=stage.name, shared=stage.shared)
        for stage in split.stages
    ]
    return replace(split, stages=tuple(stages))
