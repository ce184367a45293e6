"""The export of an op that has steps: the kernels of each, and their tiles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from opreg.board import Chip
from opreg.emit.families import Family
from opreg.ir import Node
from opreg.op import Op, StepGraphs, Variant
from opreg.powers import power_at_least
from opreg.runtime.dispatch import REST, Plan
from opreg.schedule import Program, schedule
from opreg.testing import Tiler, Tiling
from opreg_triton.ascend.planner import SMALLEST_TILE, step_layout, tile_elements
from opreg_triton.export.brevity import Brevity, for_any_row, serves_short_rows
from opreg_triton.export.casts import with_float32_joined
from opreg_triton.export.dense import places_of
from opreg_triton.export.function import (
    CUDA_TILE,
    CUDA_WIDEST,
    MOST_PARAMETERS,
    TARGET,
    Exported,
    distinct,
    launched_alike,
)
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.products import ProductWalker, Sparing
from opreg_triton.export.segments import copies_of, without_copies
from opreg_triton.export.sharing import counterparts, neutral_names, with_names, without_repeats
from opreg_triton.export.step_kernels import StepWalker
from opreg_triton.export.steps_function import StepKernels, StepProduct, StepsFunction
from opreg_triton.lowering import named_families
from opreg_triton.nests.subscripts import indexed_axes, shifted_axes, with_shifts
from opreg_triton.support._step_axes import StepAxes
from opreg_triton.walker import SUMMARIES

_LINE = 128  # the longest side of a tile whose other side is reduced


def exported_steps(
    op: Op, variants: Sequence[Variant], helpers: Helpers, chip: Chip | None, brevity: Brevity
) -> Exported:
    by_step: list[list[StepKernels | StepProduct]] = []
    copies = copies_of(op) if brevity >= Brevity.ALIKE_STEPS else []
    for step in (without_copies(each, copies) for each in op.steps):
        if not step.graphs.keys() & set(variants):
            continue
        families = named_families(op, step, variants, TARGET)
        if step.row and not step.has_dot:
            families = with_float32_joined(families, step.name, partial(_is_tile, op, step))
        write = _product if step.has_dot else partial(_kernels, brevity=brevity)
        by_step.append([write(op, step, stem, family, helpers, chip) for stem, family in families.items()])
    if len(by_step) > 1:
        by_step = _with_shared_kernels(op, by_step)
    found = [each for own in by_step for each in own]
    reshaped = {name for each in found if isinstance(each, StepProduct) for name in each.walker.reshaped}
    function, launches = StepsFunction(op, variants, reshaped, copies), []
    for own in by_step:
        launches += function.choosing([(each.family, function.launch(each, chip)) for each in own])
    launches = without_repeats(
        launches, (function.block_m, function.block_n, function.trips, function.kernel)
    )
    kernels = [kernel for each in found for kernel in each.by_program.values()]
    return Exported(function, kernels, launches, _tiler(found))


def _with_shared_kernels(
    op: Op, by_step: Sequence[Sequence[StepKernels | StepProduct]]
) -> list[list[StepKernels | StepProduct]]:
    """Steps whose kernels differ only in names all take those of the first."""
    left = [each for own in by_step for each in own if isinstance(each, StepKernels)]
    shared = {}
    while left:
        first = left.pop(0)
        ours, alike, others = distinct(first.by_program.values()), [first], []
        for each in left:
            names = counterparts(ours, distinct(each.by_program.values()))
            if names and each.step is not first.step and each.by_program.keys() == first.by_program.keys():
                alike.append(each)
                others.append(names)
        if not others:
            continue
        left = [each for each in left if not any(each is other for other in alike)]
        neutral, by_program = neutral_names(ours, others, first.walker.names_by_side), {}
        for program in first.by_program:
            kernel = with_names([each.by_program[program] for each in alike], neutral)
            if len(alike) == sum(map(len, by_step)):  # no other kernel needs telling apart
                kernel = kernel._replace(name=kernel.name.replace(first.step.name, op.name, 1))
            by_program[program] = kernel
        for each, names in zip(alike, [{}, *others], strict=True):
            own_names = {new: names.get(old, old) for old, new in neutral.items()}
            shared[id(each)] = each._replace(by_program=by_program, own_names=own_names)
    return [[shared.get(id(each), each) for each in own] for own in by_step]


def _kernels(
    op: Op, step: StepGraphs, stem: str, family: Family, helpers: Helpers, chip: Chip | None, brevity: Brevity
) -> StepKernels:
    family = replace(family, graph=with_shifts(family.graph))
    tile, is_dense = _tile(op, step, family)
    if chip and set(tile[-1:]) & set(shifted_axes(family.graph)):
        tile = tile[-1:]  # older compilers misplace several rows that start past the first lane
    loops = schedule(family.graph)
    row, bound = (loops.row.axes, loops.row.bound or math.inf) if loops.row else ((), 0)
    elements = widest = CUDA_TILE
    if chip:
        layout = step_layout(step) if is_dense else "strided"
        elements = widest = min(tile_elements(op, v, layout, chip.family.arch) for v in family.variants)
    programs: list[Program | None] = [loops.held]
    is_short = set(row) <= {k for k, _ in op.signature.selections}
    if row and tuple(tile[-1:]) == row and not is_short:
        widest = widest if chip else CUDA_WIDEST
        programs += [schedule(family.graph, online=True).streamed] if bound > widest else []
    elif row:
        programs, widest = [loops.streamed], min(widest, _LINE) if set(row) & set(tile[:-1]) else widest
    narrowest, streamed = SMALLEST_TILE if chip else 1, programs[-1] if len(programs) > 1 else None
    walker_for = partial(StepWalker, op, family, is_generic=brevity >= Brevity.ALIKE_STEPS)
    if brevity >= Brevity.ONE_KERNEL and streamed and serves_short_rows(streamed.stages[0]):
        walker = walker_for(streamed.stages[0], step, tile, helpers, takes_trips=True)
        both = dict.fromkeys(("held", "streamed"), for_any_row(walker.written(f"{stem}_kernel", "")))
        if len(both["held"].parameters) <= MOST_PARAMETERS:
            return StepKernels(step, family, walker, both, tile, elements, narrowest, widest)
    walkers, by_program = [], {}
    for program in filter(None, programs):
        walkers.append(walker_for(program.stages[0], step, tile, helpers))
        name, summary = (program.name, SUMMARIES[program.name]) if len(programs) > 1 else ("kernel", "")
        by_program[name] = walkers[-1].written(f"{stem}_{name}", summary)
    by_program = dict(zip(by_program, launched_alike([*by_program.values()]), strict=True))
    return StepKernels(step, family, walkers[0], by_program, tile, elements, narrowest, widest)


def _product(
    op: Op, step: StepGraphs, stem: str, family: Family, helpers: Helpers, chip: Chip | None
) -> StepProduct:
    for sparing in Sparing:
        walker = ProductWalker(op, step, family, helpers, chip, sparing)
        kernel = walker.written(f"{stem}_kernel", "")
        if len(kernel.parameters) <= MOST_PARAMETERS:
            break
    return StepProduct(step, family, walker, {"kernel": kernel})


def _tile(op: Op, step: StepGraphs, family: Family) -> tuple[list[str], bool]:
    """The two innermost axes of the widest tensor, and whether every tensor is dense along the last."""
    axes, by_one = StepAxes(op.signature, step.number, is_dense=True), indexed_axes(family.graph)
    extents = {axis.covers[0]: axis.extent for axis in axes.named}
    places = places_of(op.signature.with_words(family.variants[0].words), axes.step, extents).values()
    free = [name for axis in (*axes.grid, *axes.row) for name in axis.covers if name not in by_one]
    if op.signature.batch_invariant:  # no extent of the grid may bear on a row's sums
        free = [axis.covers[0] for axis in axes.row if axis.covers[0] in free] or free
    widest_first = sorted(places, key=lambda place: -len(place.strides.keys() & set(free)))
    innermost_first = [name for place in widest_first for name in place.strides if name in free]
    tile = list(dict.fromkeys([*innermost_first, *free]))[:2][::-1]
    return tile, not any(place.strides.get(name) for place in places for name in tile[-1:])


def _is_tile(op: Op, step: StepGraphs, family: Family, node: Node) -> bool:
    return not node.along.isdisjoint(_tile(op, step, family)[0][-1:])


def _tiler(found: Sequence[StepKernels | StepProduct]) -> Tiler:
    def name(kernels: StepKernels | StepProduct, program: str) -> str:
        return f"step {kernels.step.number + 1} {program}"

    def extent_of(own: str, plan: Plan) -> int:
        is_rest = own == REST
        return math.prod(
            n for axis, n in plan.extents.items() if axis == own or (is_rest and axis.startswith(own))
        )

    def tiling(kernels: StepKernels | StepProduct, plan: Plan) -> Tiling:
        if isinstance(kernels, StepProduct):
            axes, twins, tilings = kernels.walker.axes, kernels.walker.twins, kernels.walker.tilings
            widest = max((extent_of(twins.get(axis, axis), plan) for axis in axes.nested), default=0)
            blocks_of = tilings[min(width for width in tilings if width >= widest)].blocks
            cuts = [
                (extent_of(axis, plan), blocks_of[axis]) for axis in axes.tiled if axis not in axes.nested
            ]
            return Tiling(name(kernels, "kernel"), cuts)
        extents = [extent_of(own, plan) for own in kernels.tile] or [1]
        columns = min(max(power_at_least(extents[-1]), kernels.narrowest), kernels.widest)
        programs = list(kernels.by_program)
        program = programs[-1] if extents[-1] > kernels.widest else programs[0]
        blocks = [max(kernels.elements // columns, 1), columns][-len(extents) :]
        return Tiling(name(kernels, program), list(zip(extents, blocks, strict=True)))

    def of(variant: Variant) -> list[StepKernels | StepProduct]:
        return [each for each in found if variant in each.family.variants]

    return Tiler(
        lambda variant, plan: [tiling(each, plan) for each in of(variant)],
        lambda variant: [name(each, program) for each in of(variant) for program in each.by_program],
    )
