"""The kernels of each family, and the arguments that describe them to the launcher."""

from collections.abc import Sequence
from dataclasses import replace

from opreg.emit.families import Family
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import Program, Stage, schedule
from opreg_triton.ascend.planner import ONE_READ_LAYOUTS, budgets_of, layouts_of, longest_held
from opreg_triton.descriptions import description, written_programs
from opreg_triton.lowering import families_of, named_families
from opreg_triton.strided import by_row, paired
from opreg_triton.strided.cuda import cuda_kernels
from opreg_triton.strided.kept import KeptWalker
from opreg_triton.strided.kernels import PointwiseWalker, RowWalker, StridedWalker
from opreg_triton.walker import Kernel, Written


def step_source(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> Written:
    kernels, descriptions, for_cuda = [], [], {}
    for stem, family in named_families(op, step, variants).items():
        programs = with_kept(programs_of(op, family))
        own, described = _family_source(op, family, programs, stem)
        kernels += own
        descriptions.append(described)
        if by_program := cuda_kernels(op, family, programs, stem):
            for_cuda[own[0].name] = by_program
    return Written(kernels, descriptions, ["from ._launches import Family"], for_cuda)


def programs_of(op: Op, family: Family) -> tuple[Program, ...]:
    """An empty row takes the held one, as the Online rule needs."""
    return schedule(family.graph, online=True, skips_loops=True).programs(_longest_held(op, family))


def with_kept(programs: Sequence[Program]) -> Sequence[Program]:
    """The kept program has the streamed one's loops."""
    held, *longer = programs
    if longer and longer[0].stages[0].reads_again:
        return [held, replace(longer[0], name="kept"), *longer]
    return programs


def bound_notes(op: Op, variant: Variant, variants: Sequence[Variant]) -> list[str]:
    """Which `max` on the row would leave only the held program, in this variant's family."""
    if not any(op.signature.reduced in operand.axes for operand in op.signature.inputs):
        return []
    (family,) = (family for family in families_of(op, variants) if variant in family.variants)
    longest = _longest_held(op, family)
    if not longest:
        return []
    return [f"`axes: {{{op.signature.reduced}: {{max: {longest}}}}}` or less leaves only the held program"]


def _longest_held(op: Op, family: Family) -> int:
    return min(longest_held(op, variant) for variant in family.variants)


def _family_source(
    op: Op, family: Family, programs: Sequence[Program], stem: str
) -> tuple[list[Kernel], str]:
    """Its kernels, the held one first, and their description."""

    def walker_for(program: Program, stage: Stage) -> StridedWalker:
        if not op.signature.reduced:
            return PointwiseWalker(op, family, stage)
        if program.name == "kept":
            return KeptWalker(op, family, stage)
        later = program.stages[program.stages.index(stage) + 1 :]
        return RowWalker(op, family, stage, is_last=not any(each.shared for each in later))

    kernels, fields = written_programs(stem, programs, walker_for, is_alone=not op.signature.reduced)
    if paired.has_paired_kernel(op, family):
        (stage,) = programs[0].stages
        kernels.append(paired.PairedWalker(op, family, stage).written(f"{stem}_paired", paired.SUMMARY))
        fields["paired"] = kernels[-1].name
    elif nested := by_row.stage_by_row(op, programs[0].stages[0]):
        kernels.append(by_row.ByRowWalker(op, family, nested).written(f"{stem}_by_row", by_row.SUMMARY))
        fields["by_row"] = kernels[-1].name
    layouts = layouts_of(op) + (ONE_READ_LAYOUTS if "kept" in fields else ())
    is_online = any(stage.graph.carried for program in programs for stage in program.stages)
    tiles = budgets_of(op, family.variants, layouts)
    return kernels, description("Family", fields, is_online=is_online, tiles=tiles)
