"""An op's kernels: for each family of dtypes and each layout, those of the held and the split program."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeVar

from opreg.dtypes import DType
from opreg.emit import Names
from opreg.emit.families import Family, families
from opreg.emit.walker import quotes_for_step
from opreg.ir import SCANS, Graph, Node
from opreg.op import Op, StepGraphs, Variant
from opreg.runtime.dispatch import Group
from opreg.schedule import Loop, Stage, flattened, identity, schedule
from opreg.schedule.place import place
from opreg.schedule.program import Limit
from opreg.schedule.running import LAST_TRIP
from opreg_pypto.frames import framed, with_outer_row
from opreg_pypto.layouts import (
    Axis,
    axes_of,
    broadcasters,
    is_chosen_by_attribute,
    layout_of,
    spanning,
    tensor_of,
)
from opreg_pypto.limits import flag_name, limits_of
from opreg_pypto.lowering import arrives_as_stored, lowered
from opreg_pypto.rewrites import in_one_trip, storing, with_positions, without
from opreg_pypto.shares import lowered_late, to_split_early
from opreg_pypto.spelling import select
from opreg_pypto.support._forms import Tiling
from opreg_pypto.support._layouts import Frame, Layout
from opreg_pypto.tables import indexed
from opreg_pypto.views import Setting
from opreg_pypto.walker import EXTENT, KernelWalker

_LONG = 1 << 20

Value = TypeVar("Value")


@dataclass(frozen=True)
class Kernel:
    """The source of one stage."""

    name: str
    purpose: str
    parameters: Sequence[str]
    body: Sequence[str]
    tensors: Sequence[str]  # the launcher's names for its first parameters
    by_one: tuple[int, ...] | None = None  # in place of the layout's
    gathers: bool = False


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
    targets: Kernel | None = None
    empty: Mapping[int, Sequence[Kernel]] = field(default_factory=dict)
    temporaries: Mapping[str, tuple[DType, float]] = field(default_factory=dict)  # with their first values
    scalars: Mapping[str, DType] = field(default_factory=dict)
    reads_values: bool = False  # its offsets or its loops' bounds come from a tensor

    @property
    def kernels(self) -> list[Kernel]:
        empty = [kernel for kernels in self.empty.values() for kernel in kernels]
        every = (self.targets, self.held, *self.split, self.combine, *empty)
        return list({kernel.name: kernel for kernel in every if kernel}.values())


@lru_cache(maxsize=64)
def programs_of(op: Op, variants: tuple[Variant, ...], plain: bool = False) -> list[Programs]:
    """The caller of `plain` kernels expands each operand, and moves the axes that an attribute chooses.

    Raises `Unsupported`.
    """
    names, programs = Names([op.name]), []
    for step in op.steps:
        graphs = {v: lowered(op, v, step.number).graph for v in variants if v in step.graphs}
        found = families(graphs, generic=False)
        for family in found:
            graph = with_positions(family.graph)
            broadcasting = [] if plain else broadcasters(op, graph)
            stem = step.name if len(found) == 1 else f"{step.name}_{family.name}"
            if graph.leaves("dot"):
                programs.append(_Writer(op, step, family, stem, names).for_matrices(graph, broadcasting))
                continue
            layouts = axes_of(op, step, graph, broadcasting)
            if plain and (op.signature.steps or is_chosen_by_attribute(op)):
                layouts = layouts[:1]
            for axes in layouts:
                writer = _Writer(
                    op, step, family, stem if len(layouts) == 1 else f"{stem}_{len(axes)}d", names
                )
                programs.append(writer.for_vectors(graph, axes, broadcasting))
    return programs


class _Writer:
    def __init__(self, op: Op, step: StepGraphs, family: Family, stem: str, names: Names) -> None:
        self.op, self.step, self.family, self.stem, self.names = op, step, family, stem, names
        self.tiling = lowered(op, family.variants[0], step.number).tiling
        self.early = to_split_early(step.graphs[family.variants[0]])
        self.is_streamed = False
        self.limits: Sequence[Limit] = ()

    def for_vectors(self, graph: Graph, axes: Sequence[Axis], broadcasting: Sequence[str]) -> Programs:
        layout = layout_of(self.op, graph, axes, broadcasting)
        slopes = []
        if len(axes) == 2 and layout.reduced is None and axes[0].groups and not graph.space.subscripted:
            ports = [node.value for node in graph.leaves("load")]
            slopes = [port for port in ports if layout.spans[tensor_of(self.op, port)] == (1,)]
        return self._programs(graph, axes, layout, slopes)

    def for_matrices(self, graph: Graph, broadcasting: Sequence[str]) -> Programs:
        """Attention is streamed. A plain product holds its inner axis, so that its sums stay in L0C."""
        for candidate in (graph, with_outer_row(graph)):
            if any(group.nested for group in candidate.space.groups) and _has_one_loop(candidate):
                graph, self.is_streamed = candidate, True
                break
        graph, axes, layout, results = framed(self.op, self.step, graph, broadcasting, self.is_streamed)
        if self.is_streamed:
            self.limits = limits_of(self.step.graphs[self.family.variants[0]], axes, layout)
        layout = layout._replace(operands=self._operands(graph, layout), multiplied=_multiplied(graph))
        return self._programs(graph, axes, layout, (), results)

    def _programs(
        self, graph: Graph, axes: Sequence[Axis], layout: Layout, slopes: Collection[str], results: Frame = ()
    ) -> Programs:
        graph, layout, targets, self.first, self.first_by_one = indexed(
            graph, axes, layout, self._updated(graph)
        )
        graph = select(graph, tuple(slopes))
        scheduled = schedule(self.early or graph, online=True)
        may_split = scheduled.row and not (
            targets or layout.frames or self._is_always_held(scheduled.row, layout)
        )
        split = scheduled.split if may_split else None
        partials = {each.port: _plain(each.reduction) for each in split.temporaries} if split else {}
        # A split program's last stage serves empty rows too, unless it rescales by their maximum of -inf.
        # Only a forward that saves such a maximum is called on them.
        is_rescaled = bool(
            self.op.forward and scheduled.streamed and scheduled.streamed.stages[0].graph.carried
        )
        reductions = [(k, node) for k, node in enumerate(graph.nodes) if node.reduces]
        empties = {node: f"empty_{k}" for k, node in reductions if is_rescaled or not split}

        spans: dict[str, tuple[int, ...]] = {f"{EXTENT}{k}": (k,) for k in range(len(axes))}
        spans |= dict.fromkeys(empties.values(), ())
        flags = {flag_name(flag): flag.value for limit in self.limits for flag, _ in limit.unless}
        spans |= dict.fromkeys(flags, ())
        # Beside a matrix product, each of these is a single row.
        frames = {name: (None, own[0] if own else None) for name, own in spans.items() if layout.frames}
        spans |= dict.fromkeys(partials, tuple(k for k, axis in enumerate(axes) if axis.groups))
        layout = layout._replace(
            spans={**layout.spans, **spans},
            frames={**layout.frames, **frames},
            ports={**layout.ports, **flags},
        )
        dtypes = {tensor_of(self.op, port): self._dtypes(port) for port in self.step.tensors}
        dtypes |= {name: dtypes[port] for name, port in layout.ports.items() if port in dtypes}
        quotes = quotes_for_step(self.op, graph)
        self.setting = Setting(
            self.op, quotes, axes, layout, dtypes, list(partials), targets, results, self.limits
        )

        if self.is_streamed:
            *first, held = self._kernels(graph, "streamed", "Each trip takes one view of a row, in order.")
        elif split:
            *first, held = self._kernels(graph, "held", "One view holds whole rows.")
        else:
            *first, held = self._kernels(graph, "kernel", "")
        programs = Programs(
            self.step.number, self.family, layout, self.tiling, held, targets=next(iter(first), None)
        )
        if split:
            programs = self._with_split(programs, split.stages)
        if not split or (is_rescaled and programs.combine):
            programs = replace(programs, empty=self._for_empty_axes(graph, empties))

        used = {name for kernel in programs.kernels for name in kernel.tensors}
        temporaries = {name: (node.dtype, identity(node)) for name, node in partials.items()}
        temporaries |= {name: (node.dtype, identity(node)) for node, name in empties.items()}
        temporaries |= {port: (graph.stores[port].dtype, 0) for port in self.first if port not in dtypes}
        return replace(
            programs,
            layout=layout._replace(spans=_only(used, layout.spans), frames=_only(used, layout.frames)),
            temporaries=_only(used, temporaries),
            scalars={node.value: node.dtype for node in graph.leaves("scalar")}
            | dict.fromkeys(flags, "int32"),
            reads_values=bool(targets or self.limits),
        )

    def _kernels(self, graph: Graph, name: str, purpose: str) -> list[Kernel]:
        """One kernel, after that of its scatters' targets if it has any."""
        setting, kernels = self.setting, []
        if (part := storing(graph, self.first)).stores:
            spanned = {axis for node in part.nodes for axis in spanning(setting.axes, node.along)}
            unused = [
                axis for axis, each in enumerate(setting.axes) if axis not in spanned and not each.is_reduced
            ]
            by_one = tuple(sorted({*self.first_by_one, *unused}))
            own = replace(setting, layout=setting.layout._replace(by_one=by_one))
            title = "targets" if name == "kernel" else f"{name}_targets"
            kernel = self._kernel(self._stage(part), title, "The row that each value goes to, or -1.", own)
            kernels.append(replace(kernel, by_one=by_one))
        rest = storing(graph, [port for port in graph.stores if port not in self.first])
        if rest.stores:
            kernels.append(self._kernel(self._stage(rest), name, purpose, setting))
        return kernels

    def _stage(self, graph: Graph) -> Stage:
        if self.is_streamed and (streamed := schedule(graph, online=True).streamed):
            return streamed.stages[0]
        return holding(graph)

    def _kernel(self, stage: Stage, name: str, purpose: str, setting: Setting) -> Kernel:
        walker = KernelWalker(stage, setting)
        parameters, body = walker.kernel()
        name = self.names.fresh(f"{self.stem}_{name}")
        gathers = any(load.args for load in stage.graph.leaves("load"))
        return Kernel(name, purpose, parameters, body, list(walker.parameters), gathers=gathers)

    def _with_split(self, programs: Programs, stages: Sequence[Stage]) -> Programs:
        split, combine = [], None
        for number, stage in enumerate(stages, 1):
            purpose = f"Split rows, stage {number} of {len(stages)}: {_purpose(stage)}"
            graph = select(lowered_late(stage)[0]) if self.early else in_one_trip(stage.graph)
            held = replace(holding(graph), shared=stage.shared)
            if stage.shared is None:
                combine = self._kernel(held, "combine", purpose, self.setting)
            else:
                split.append(self._kernel(held, f"split_{stage.name}", purpose, self.setting))
        return replace(programs, split=split, combine=combine)

    def _is_always_held(self, row: Group, layout: Layout) -> bool:
        if self.op.counts_selected(row):
            return True
        if row.bound is None:
            return False
        extents = [row.bound if axis == layout.reduced else _LONG for axis in range(len(layout.groups))]
        return layout.form(extents, self.tiling, can_split=True).shares == 1

    def _for_empty_axes(self, graph: Graph, empties: Mapping[Node, str]) -> dict[int, list[Kernel]]:
        """PyPTO takes no empty tensor. In these kernels, each reduction along an axis is its identity."""
        found: dict[int, list[Kernel]] = {}
        written: dict[Graph, list[Kernel]] = {}
        for number, axis in enumerate(self.setting.axes):
            part = without(graph, axis, empties) if axis.is_reduced and not graph.carried else None
            if part and part.stores:
                if part not in written:
                    written[part] = self._kernels(part, f"no_{axis.name.lower()}", f"{axis.name} is empty.")
                found[number] = written[part]
        return found

    def _updated(self, graph: Graph) -> dict[str, tuple[str, ...]]:
        outputs = self.op.signature.outputs
        updated = {name for output in outputs if output.updates for name in (output.name, output.updates)}
        ports = [port for port, _ in graph.space.subscripted if self.step.tensors[port] in updated]
        return {port: self.step.declared_axes[port] for port in ports}

    def _dtypes(self, port: str) -> tuple[DType, ...]:
        return tuple(self.step.dtype_of(port, variant) for variant in self.family.variants)

    def _operands(self, graph: Graph, layout: Layout) -> tuple[str, ...]:
        """The tensors that only products read, and in their own dtype."""
        found = []
        for load in graph.leaves("load"):
            name, port = load.value, layout.ports.get(load.value, load.value)
            readers = graph.readers(load)
            is_direct = all(
                node.op == "dot"
                and node.value in self.step.tensors
                and self._dtypes(node.value) == self._dtypes(port)
                for node in readers
            )
            is_viewed = name not in layout.broadcasting or layout.stacked(name)
            is_plain = (
                arrives_as_stored(self.op, replace(load, value=port)) and load not in graph.stores.values()
            )
            if is_direct and is_viewed and is_plain:
                found.append(name)
        return tuple(found)


def _multiplied(graph: Graph) -> tuple[str, ...]:
    """The tensors that a product reads, other than by index."""
    operands = (arg for node in graph.nodes if node.op == "dot" for arg in node.args)
    return tuple(dict.fromkeys(arg.value for arg in operands if arg.op == "load" and not arg.args))


def _plain(reduction: Node) -> Node:
    return replace(reduction, op=reduction.value) if reduction.op == LAST_TRIP else reduction


def _only(names: Collection[str], by_name: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in by_name.items() if name in names}


def _has_one_loop(graph: Graph) -> bool:
    streamed = schedule(graph, online=True).streamed
    statements = flattened(streamed.stages[0].body) if streamed else ()
    is_scanned = any(node.op in SCANS for node in graph.nodes)
    return sum(isinstance(statement, Loop) for statement in statements) == 1 and not is_scanned


def holding(graph: Graph) -> Stage:
    """Only top-k keeps its loop by one. A scatter's trips are put in order where they are written."""
    groups = tuple(
        group._replace(by_one=group.by_one and bool(graph.carried)) for group in graph.space.groups
    )
    graph = replace(graph, space=replace(graph.space, groups=groups))
    return place("held", graph, [group for group in groups if group.reduced])


def _purpose(stage: Stage) -> str:
    if stage.shared is None:
        return "each row's results, from those of its shares."
    if stage.name == "store":
        return "each share's part of the output."
    reductions = dict.fromkeys(node.op for node in in_one_trip(stage.graph).stores.values())
    return f"the {' and '.join(reductions)} of each share."
