"""A step's kernels, and their description for the launcher."""

from collections.abc import Mapping, Sequence

from opreg.emit.families import Family
from opreg.ir import Node
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import Program, Stage, schedule
from opreg_triton.ascend.planner import budgets_of, step_layout
from opreg_triton.cube.axes import axes_of, needs_of, tiled_axes
from opreg_triton.cube.descriptors import DescriptorWalker
from opreg_triton.cube.loops import CubeWalker
from opreg_triton.cube.values import owners_of
from opreg_triton.lowering import named_families
from opreg_triton.support._cube_axes import CubeAxes
from opreg_triton.walker import Kernel, Written

_HAS_TERMS = Node("scalar", "int32")  # all that Online needs to know of a row's length
_IMPORTS = ("from ._cube_axes import CubeAxes, Needs", "from ._cube_launches import CubeFamily")
_LONGEST_UNSPLIT = 256  # elements of a row


def step_source(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> Written:
    kernels: list[Kernel] = []
    descriptions: list[str] = []
    for_cuda: dict[str, Mapping[str, Kernel]] = {}
    for stem, family in named_families(op, step, variants).items():
        written = _family_source(op, step, family, stem)
        kernels += written.kernels
        descriptions += written.families
        for_cuda |= written.for_cuda
    return Written(kernels, descriptions, list(_IMPORTS), for_cuda)


def programs_of(op: Op, family: Family) -> list[Program]:
    """The streamed one, and the split one unless it would not pay or would change a row's last bits."""
    programs = schedule(family.graph, online=True, length=_HAS_TERMS)
    assert programs.streamed and programs.row
    is_short = programs.row.bound is not None and programs.row.bound <= _LONGEST_UNSPLIT
    if programs.split and not is_short and not op.signature.batch_invariant:
        return [programs.streamed, programs.split]
    return [programs.streamed]


def _family_source(op: Op, step: StepGraphs, family: Family, stem: str) -> Written:
    streamed, *others = programs_of(op, family)
    axes = axes_of(streamed.stages[0])
    dots = family.graph.leaves("dot")
    matrix = tuple(dict.fromkeys(dot.value_variable or dot.value for dot in dots))
    needs = needs_of(step, family, axes, streamed.stages[0])
    arguments = [str(step.number), repr(axes), repr(needs), repr(matrix)]
    arguments.append(repr(budgets_of(op, family.variants, (step_layout(step), "strided"))))
    renamed: dict[str, str] = {}

    def written(stage: Stage, name: str, summary: str) -> Kernel:
        walker = CubeWalker(op, step, family, stage, axes)
        renamed.update(walker.renamed)
        return walker.written(name, summary)

    kernels = [written(streamed.stages[0], f"{stem}_streamed", "")]
    arguments.append(f"streamed={kernels[0].name}")
    for split in others:
        for number, stage in enumerate(split.stages, 1):
            summary = f"For a few tiles, whose sums cores share: stage {number} of {len(split.stages)}."
            kernels.append(written(stage, f"{stem}_split_{stage.name}", summary))
        arguments.append(f"split=({', '.join(kernel.name for kernel in kernels[1:])},)")
        arguments.append(f"temporaries={_temporaries(split, axes)}")
    if renamed:
        arguments.append(f"renamed={renamed}")
    if owners := owners_of(step):
        arguments.append(f"owners={owners}")
    for_cuda, fetching = {}, DescriptorWalker(op, step, family, streamed.stages[0], axes)
    if fetching.described:
        summary = "The copy engine fetches each operand that has a descriptor."
        for_cuda[kernels[0].name] = {"streamed": fetching.written(kernels[0].name, summary)}
        arguments.append(f"described={fetching.described}")
    return Written(kernels, [f"CubeFamily({', '.join(arguments)})"], [], for_cuda)


def _temporaries(split: Program, axes: CubeAxes) -> dict[str, tuple[str, tuple[str, ...]]]:
    return {
        each.port: (each.reduction.variable or each.reduction.dtype, tiled_axes(axes, each.reduction.along))
        for each in split.temporaries
    }
