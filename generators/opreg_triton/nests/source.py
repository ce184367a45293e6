"""The kernels of one step, and the arguments that describe them to the launcher."""

from collections.abc import Sequence
from dataclasses import replace

from opreg.emit.families import Family
from opreg.emit.spelling import python_literal
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import Program, Stage, schedule
from opreg_triton.ascend.planner import SMALLEST_TILE, UB_BYTES, budgets_of, step_layout, tile_elements
from opreg_triton.lowering import named_families
from opreg_triton.nests.kernels import NestWalker, optional_inputs
from opreg_triton.nests.subscripts import indexed_axes, with_shifts
from opreg_triton.walker import SUMMARIES, Kernel, Written


def step_source(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> Written:
    kernels: list[Kernel] = []
    firsts: dict[Variant, Kernel] = {}
    descriptions, for_cuda = [], {}
    for stem, lowered in named_families(op, step, variants).items():
        family = replace(lowered, graph=with_shifts(lowered.graph))
        own, description = _family_source(op, step, family, stem)
        kernels += own
        descriptions.append(description)
        firsts |= dict.fromkeys(family.variants, own[0])
        adds = any(node.op == "scatter_add" for node in family.graph.stores.values())
        if adds and not op.signature.batch_invariant:
            for_cuda[own[0].name] = {"atomic": _atomic(op, step, family, stem)}
    return Written(kernels, descriptions, ["from ._nests import Nest"], for_cuda, firsts)


def programs_of(op: Op, family: Family) -> tuple[Program, ...]:
    """Those that a call can need."""
    graph = family.graph
    loops = schedule(graph)
    if loops.row is None or loops.streamed is None:
        return (loops.held,)
    selected = {k for k, _ in (op.forward or op).signature.selections}
    if set(loops.row.axes) <= selected:  # short, though it has no bound
        return (loops.streamed,)
    if set(loops.row.axes) & set(indexed_axes(graph)):
        is_short = (loops.row.bound or SMALLEST_TILE + 1) <= SMALLEST_TILE
        return (loops.streamed, loops.split) if loops.split and not is_short else (loops.streamed,)
    online = schedule(graph, online=True, skips_loops=True)  # an empty row takes the held program
    longest = min(tile_elements(op, v, "strided", arch) for v in family.variants for arch in UB_BYTES)
    return online.programs(longest if len(loops.row.axes) == 1 else 0, shortest_split=2**16)


def kernel_name(stem: str, programs: Sequence[Program], program: Program, stage: Stage) -> str:
    if program.name == "split":
        return f"{stem}_split_{stage.name}"
    return f"{stem}_{program.name}" if len(programs) > 1 else f"{stem}_kernel"


def _family_source(op: Op, step: StepGraphs, family: Family, stem: str) -> tuple[list[Kernel], str]:
    kernels, fields = [], {"step": str(step.number)}
    renamed: dict[str, str] = {}
    programs = programs_of(op, family)
    for program in programs:
        names = []
        for number, stage in enumerate(program.stages, 1):
            name, summary = kernel_name(stem, programs, program, stage), ""
            if program.name == "split":
                summary = f"For a few long rows, which cores share: stage {number} of {len(program.stages)}."
            elif len(programs) > 1 and programs[0].name == "held":
                summary = SUMMARIES[program.name]
            walker = NestWalker(op, family, stage, step)
            kernels.append(walker.written(name, summary))
            names.append(name)
            renamed |= walker.renamed
        fields[program.name] = f"({', '.join(names)})" if program.name == "split" else names[0]
    temporaries = {t.port: t.reduction.variable or t.reduction.dtype for t in programs[-1].temporaries}
    data = {
        "temporaries": temporaries,
        "indexed": indexed_axes(family.graph),
        "optional": optional_inputs(op, step),
        "is_online": any(stage.graph.carried for stage in programs[-1].stages) and not family.graph.carried,
        "renamed": renamed,
        "tiles": budgets_of(op, family.variants, [step_layout(step), "strided"]),
    }
    fields |= {name: python_literal(value) for name, value in data.items() if value}
    return kernels, f"Nest({', '.join(f'{name}={value}' for name, value in fields.items())})"


def _atomic(op: Op, step: StepGraphs, family: Family, stem: str) -> Kernel:
    """What the ordered kernel takes one after another is part of this one's grid."""
    space = family.graph.space
    groups = sorted(space.groups, key=lambda group: not group.by_one)
    graph = replace(
        family.graph, space=replace(space, groups=tuple(g._replace(by_one=False) for g in groups))
    )
    (stage,) = schedule(graph).held.stages
    walker = NestWalker(op, family, stage, step, atomic=True)
    return walker.written(f"{stem}_atomic", "Adds in any order, so the last bits may differ between runs.")
