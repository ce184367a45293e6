"""An op's kernels: for each family of dtypes and each layout, those of the held and the split program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from opreg.emit import Names
from opreg.emit.families import Family, families
from opreg.emit.walker import Quotes
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule import Stage, Temporary, schedule
from opreg.schedule.place import place
from opreg_pypto.layouts import Axis, axes_of, broadcasters, layout_of, tensor_of
from opreg_pypto.lowering import lowered
from opreg_pypto.spelling import select
from opreg_pypto.support._forms import Tiling, fit
from opreg_pypto.support._layouts import Layout
from opreg_pypto.walker import EXTENTS, KernelWalker

_LONG = 1 << 20


@dataclass(frozen=True)
class Kernel:
    """The source of one stage."""

    name: str
    purpose: str
    parameters: Sequence[str]
    body: Sequence[str]
    tensors: Sequence[str]  # the launcher's names for its first parameters


@dataclass(frozen=True)
class Programs:
    """What one family has for one step, in one layout."""

    step: int
    family: Family
    layout: Layout
    tiling: Tiling
    held: Kernel
    split: Sequence[Kernel] = ()
    combine: Kernel | None = None
    temporaries: Sequence[Temporary] = ()

    @property
    def kernels(self) -> list[Kernel]:
        return [self.held, *self.split, *filter(None, [self.combine])]


@lru_cache(maxsize=64)
def programs_of(op: Op, variants: tuple[Variant, ...], plain: bool = False) -> list[Programs]:
    """`plain` kernels have one layout, and their caller expands each operand to its declared shape."""
    names, programs = Names([op.name]), []
    for step in op.steps:
        graphs = {v: lowered(op, v, step.number).graph for v in variants if v in step.graphs}
        found = families(graphs, generic=False)
        for family in found:
            broadcasting = [] if plain else broadcasters(op, family.graph)
            layouts = axes_of(op, family.graph, broadcasting)[: 1 if plain else None]
            for axes in layouts:
                stem = step.name if len(found) == 1 else f"{step.name}_{family.name}"
                stem = stem if len(layouts) == 1 else f"{stem}_{len(axes)}d"
                programs.append(_programs(op, step, family, axes, broadcasting, stem, names))
    return programs


def _programs(
    op: Op,
    step: StepGraphs,
    family: Family,
    axes: Sequence[Axis],
    broadcasting: Sequence[str],
    stem: str,
    names: Names,
) -> Programs:
    graph, tiling = family.graph, lowered(op, family.variants[0], step.number).tiling
    layout = layout_of(op, graph, axes, broadcasting, {})
    if len(axes) == 2 and layout.reduced is None and axes[0].groups:
        ports = [node.value for node in graph.leaves("load")]
        graph = select(graph, [port for port in ports if layout.spans[tensor_of(op, port)] == (1,)])
    else:
        graph = select(graph)
    scheduled, quotes = schedule(graph), Quotes(op.spec.semantics, graph)
    dtypes = {
        tensor_of(op, port): {step.dtype_of(port, variant) for variant in family.variants}
        for port in step.tensors
    }
    temporaries = scheduled.split.temporaries if scheduled.split else ()
    if scheduled.row:
        everywhere = frozenset(axis for group in graph.space.groups for axis in group.axes)
        others = {temporary.port: everywhere for temporary in temporaries}
        layout = layout_of(op, graph, axes, broadcasting, {**others, EXTENTS: frozenset(scheduled.row.axes)})

    def kernel(stage: Stage, name: str, purpose: str) -> Kernel:
        walker = KernelWalker(_in_one_view(stage), quotes, op, axes, layout, dtypes)
        parameters, body = walker.kernel()
        return Kernel(names.fresh(f"{stem}_{name}"), purpose, parameters, body, list(walker.parameters))

    if not (scheduled.row and scheduled.split):
        return Programs(step.number, family, layout, tiling, kernel(scheduled.held.stages[0], "kernel", ""))
    held = kernel(scheduled.held.stages[0], "held", "One view holds whole rows.")
    stages, split, combine = scheduled.split.stages, [], None
    for number, stage in enumerate(stages, 1):
        purpose = f"Split rows, stage {number} of {len(stages)}: {_purpose(stage)}"
        if stage.shared is None:
            combine = kernel(stage, "combine", purpose)
        elif not _is_always_held(scheduled.row.bound, layout, tiling):
            split.append(kernel(stage, f"split_{stage.name}", purpose))
    if not (split or combine):
        temporaries = ()
    used = {name for each in (held, *split, combine) if each for name in each.tensors}
    layout = layout._replace(spans={name: spans for name, spans in layout.spans.items() if name in used})
    return Programs(step.number, family, layout, tiling, held, split, combine, temporaries)


def _in_one_view(stage: Stage) -> Stage:
    """A share is one view, and so are the shares' results, so no loop carries a value.

    Nothing stays on the chip between trips, so what does not vary is loaded in each of them too.
    """
    held = [group for group in stage.graph.space.groups if group.reduced]
    return replace(place(stage.name, stage.graph, held), shared=stage.shared).without_prologue()


def _purpose(stage: Stage) -> str:
    if stage.shared is None:
        return "each row's results, from those of its shares."
    if stage.name == "store":
        return "each share's part of the output."
    reductions = dict.fromkeys(node.op for node in stage.graph.stores.values())
    return f"the {' and '.join(reductions)} of each share."


def _is_always_held(bound: int | None, layout: Layout, tiling: Tiling) -> bool:
    if bound is None:
        return False
    extents = [bound if axis == layout.reduced else _LONG for axis in range(len(layout.groups))]
    return fit(extents, layout.reduced, tiling, interleaved=layout.is_interleaved).shares == 1
