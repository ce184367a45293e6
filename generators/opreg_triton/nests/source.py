"""The kernels of one step, and the arguments that describe them to the launcher."""

from collections.abc import Sequence
from dataclasses import replace

from opreg.emit.families import Family
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import Program, schedule
from opreg_triton.ascend.planner import SMALLEST_TILE, UB_BYTES, budgets_of, layouts_of_step, tile_elements
from opreg_triton.descriptions import description, written_programs
from opreg_triton.lowering import named_families
from opreg_triton.nests.kernels import optional_inputs
from opreg_triton.nests.shifts import ShiftWalker
from opreg_triton.nests.subscripts import indexed_axes, shifted_axes, windows_of, with_shifts
from opreg_triton.walker import Kernel, Written


def step_source(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> Written:
    kernels: list[Kernel] = []
    firsts: dict[Variant, Kernel] = {}
    families: dict[Variant, Family] = {}
    descriptions, for_cuda = [], {}
    for stem, lowered in named_families(op, step, variants).items():
        family = replace(lowered, graph=with_shifts(lowered.graph))
        own, described = _family_source(op, step, family, stem)
        kernels += own
        descriptions.append(described)
        firsts |= dict.fromkeys(family.variants, own[0])
        families |= dict.fromkeys(family.variants, family)
        adds = any(node.op == "scatter_add" for node in family.graph.stores.values())
        if adds and not op.signature.batch_invariant:
            for_cuda[own[0].name] = {"atomic": _atomic(op, step, family, stem)}
    return Written(kernels, descriptions, ["from ._nests import Nest"], for_cuda, firsts, families)


def programs_of(op: Op, family: Family) -> tuple[Program, ...]:
    """Those that a call can need."""
    graph = family.graph
    loops = schedule(graph)
    if loops.row is None or loops.streamed is None:
        return (loops.held,)
    if (op.forward or op).counts_selected(loops.row):
        return (loops.streamed,)
    if set(loops.row.axes) & set(indexed_axes(graph)):
        is_short = loops.row.bound is not None and loops.row.bound <= SMALLEST_TILE
        return (loops.streamed, loops.split) if loops.split and not is_short else (loops.streamed,)
    online = schedule(graph, online=True, skips_loops=True)  # an empty row takes the held program
    longest = min(tile_elements(op, v, "strided", arch) for v in family.variants for arch in UB_BYTES)
    return online.programs(longest if len(loops.row.axes) == 1 else 0, shortest_split=2**16)


def _family_source(op: Op, step: StepGraphs, family: Family, stem: str) -> tuple[list[Kernel], str]:
    programs = programs_of(op, family)
    kernels, fields = written_programs(
        stem, programs, lambda _, stage: ShiftWalker(op, family, stage, step), is_alone=len(programs) == 1
    )
    return kernels, description(
        "Nest",
        {"step": str(step.number), **fields},
        indexed=indexed_axes(family.graph),
        shifted=shifted_axes(family.graph),
        windows=windows_of(family.graph),
        optional=optional_inputs(op, step),
        is_online=any(stage.graph.carried for stage in programs[-1].stages) and not family.graph.carried,
        tiles=budgets_of(op, family.variants, layouts_of_step(op, step, family.variants[0])),
    )


def _atomic(op: Op, step: StepGraphs, family: Family, stem: str) -> Kernel:
    """What the ordered kernel takes one after another is part of this one's grid."""
    space = family.graph.space
    groups = sorted(space.groups, key=lambda group: not group.by_one)
    graph = replace(
        family.graph, space=replace(space, groups=tuple(g._replace(by_one=False) for g in groups))
    )
    (stage,) = schedule(graph).held.stages
    walker = ShiftWalker(op, family, stage, step, atomic=True)
    return walker.written(f"{stem}_atomic", "Adds in any order, so the last bits may differ between runs.")
