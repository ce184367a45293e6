"""Write one stage of a step. Each call chooses which of its axes a tile spans, and in what order.

The index along any other axis is a scalar. So a value is a scalar unless it varies along the tile.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from opreg.emit.families import Family
from opreg.emit.forms import Binding, Text, all_of
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import REST, Group
from opreg.schedule import Let, Loop, Stage, Store, flattened
from opreg.schedule.subscripts import subscripts_of
from opreg_triton.lines import conjunction
from opreg_triton.nests.subscripts import indexed_axes, picks_elements
from opreg_triton.support._axes import Axis
from opreg_triton.support._step_axes import PARTIAL, SHARE, StepAxes, block_of, fused_name, place_of
from opreg_triton.vector_walker import Access, VectorWalker
from opreg_triton.walker import Kernel, dtype_parameters

_REDUCTIONS = {"cumsum": "sum", "cummax": "amax", "cummin": "amin"}


class NestWalker(VectorWalker):
    """Its parameters have the names that `_nests.py` offers."""

    lanes_helpers = "lanes."  # their module
    usual_scan = "scan"
    reduces_to_tiles = False
    may_skip_axes = True  # a call's tile need not span an axis of one element

    def __init__(
        self,
        op: Op,
        family: Family,
        stage: Stage,
        step: StepGraphs,
        atomic: bool = False,
        axes: StepAxes | None = None,
        reserved: Sequence[str] = (),
    ) -> None:
        self.axes, self.atomic = axes or StepAxes(op.signature, step.number), atomic
        self.sources = {port: access.source for port, access in self.axes.accesses.items()}
        self.every = [*self.axes.all, SHARE, PARTIAL]
        own = {group.name for group in step.groups}
        # By the graph's name for it. A split stage has two axes that the step lacks.
        self.known = {name: self.axes.of([name]) for axis in self.axes.all for name in axis.covers}
        self.known |= {
            g.axes[0]: [PARTIAL if g.reduced else SHARE]
            for g in stage.graph.space.groups
            if g.name not in own
        }
        self.addresses = list(
            dict.fromkeys(name for port in stage.ports for name in self._address_parameters(port))
        )
        self.sizes = [*(axis.extent for axis in self.every), "tiles_each"]
        self.constants = [name for axis in self.every for name in (block_of(axis), place_of(axis))]
        self.constants += ["RANK", "INDEX", "ROW_INDEX", "STAGES", *dtype_parameters(family)]
        offered = [name for port in self.sources for name in self._address_parameters(port)]
        offered += [
            fused_name(name, number)
            for name in (*self.constants, "tiles_each")
            for number in range(len(op.steps))
        ]
        self.optional = optional_inputs(op, step)
        super().__init__(
            op, family, stage, [*reserved, *offered, *self.addresses, *self.sizes, *self.constants], step
        )
        self.may_guard = not stage.loops
        self._loading: Node | None = None  # one port may be read at several subscripts
        self._subscripts = {each for node in stage.graph.nodes for each in subscripts_of(node)}
        self.picks = picks_elements(family.graph)
        self._is_row_by_one = all(axis.covers[0] in indexed_axes(family.graph) for axis in self.axes.row)
        looped = [s.group for s in flattened(stage.body) if isinstance(s, Loop) and not s.group.by_one]
        spanned = dict.fromkeys(self.of_groups([*stage.grid, *stage.held, *looped]))
        self.tiled = [axis for axis in spanned if axis != SHARE]

    def written(self, name: str, summary: str) -> Kernel:
        return self.kernel(name, summary, [*self.addresses, *self.scalars, *self.sizes], self.constants)

    def of(self, names: Iterable[str]) -> list[Axis]:
        """In the order of the loops."""
        found = {axis for name in names for axis in self.known[name]}
        return [axis for axis in self.every if axis in found]

    def of_groups(self, groups: Iterable[Group]) -> list[Axis]:
        return [axis for group in groups for name in group.axes for axis in self.known[name]]

    def at(self, axis: Axis) -> str:
        """The variable that has the tile's indices along an axis."""
        return self.local(axis.label)

    def lanes(self, axis: Axis) -> str:
        return self.at(axis) if axis in self.of_groups(self.stage.held) else self.local(f"{axis.label}_lanes")

    def block_length(self, axis: Axis) -> str:
        return block_of(axis)

    def place(self, axis: Axis) -> str:
        """Which of the tile's axes this one is."""
        return place_of(axis)

    def lanes_value(self, axis: Axis) -> str:
        dtype = "ROW_INDEX" if axis in self.axes.row else "INDEX"
        return f"lanes.along({block_of(axis)}, {place_of(axis)}, RANK, {dtype})"

    def walk(self) -> list[str]:
        lanes = [f"{self.lanes(axis)} = {self.lanes_value(axis)}" for axis in self.tiled]
        counted = [axis for axis in self.tiled if axis not in self.of_groups(self.stage.held)]
        counts = [f"{self.count(a)} = tl.cdiv({a.extent}, {self.block_length(a)})" for a in counted]
        return [*lanes, *counts, *super().walk()]

    def count(self, axis: Axis) -> str:
        """The number of tiles along an axis."""
        return self.local(f"{axis.label}_tiles") if axis in self.tiled else axis.extent

    def grid(self) -> list[str]:
        axes, tile = self.of_groups(self.stage.grid), self.local("tile")
        first, last = self.local("first"), self.local("last")
        finding = self.finding(tile, axes)
        if self.stage.shared:
            trips, share = self.trips(self.of_groups([self.stage.shared])), self.at(SHARE)
            bounds = f"{self.local('begin')}, {self.local('end')}"
            finding.append(
                f"{bounds} = lanes.stretch({share}.to(ROW_INDEX), tl.cdiv({trips}, n_shares), {trips})"
            )
        return [
            f"{first}, {last} = lanes.stretch(tl.program_id(0).to(INDEX), tiles_each, {self.trips(axes)})",
            f"for {tile if axes else '_'} in range({first}, {last}):",
            *indented([*finding, *self.tile_body()]),
        ]

    def finding(self, position: str, axes: Sequence[Axis]) -> list[str]:
        """The lines that find the tile at a position, if tiles are counted in row-major order."""
        lines = []
        for k, axis in enumerate(axes):
            own = " // ".join([position, *map(self.count, reversed(axes[k + 1 :]))])
            if k > 0:
                own += f" % {self.count(axis)}"
            if axis in self.tiled:
                lines.append(f"{self.at(axis)} = {own} * {self.block_length(axis)} + {self.lanes(axis)}")
            else:
                lines.append(f"{self.at(axis)} = {own if axis == SHARE else self.widened(own)}")
        return lines

    def widened(self, index: str) -> str:
        return f"tl.cast({index}, INDEX)"

    def loop_head(self, loop: Loop) -> list[str]:
        axes, trip = self.of_groups([loop.group]), self.local("turn" if loop.group.by_one else "trip")
        is_shared = loop.group == self.stage.shared
        bounds = f"{self.local('begin')}, {self.local('end')}" if is_shared else self.trips(axes)
        is_plain = loop.group.by_one or axes == [PARTIAL]
        return [
            f"for {trip} in {f'range({bounds})' if is_plain else self.prefetching(bounds)}:",
            *self.finding(trip, axes),
        ]

    def prefetching(self, bounds: str) -> str:
        """A range over which CUDA may load ahead."""
        return f"tl.range({bounds}, num_stages=STAGES)"

    def define(self, node: Node, value: Text) -> list[str]:
        if node in self._subscripts:  # an address takes it as one term
            return [f"{self.names.of(node, node.name or 'position')} = {value.code}"]
        return super().define(node, value)

    def index(self, node: Node) -> list[str]:
        axes, cast = self.of(node.along), f".to({self.type_name(node)})"
        if len(axes) == 1:
            return [f"{self.name(node)} = {self.at(axes[0])}{cast}"]
        return [f"{self.name(node)} = ({' + '.join(self.index_terms(node))}){cast}"]

    def index_terms(self, node: Node) -> list[str]:
        """Of an index that counts along several axes."""
        terms = [f"{self.at(axis)} * {node.value}_stride_{axis.label}" for axis in self.of(node.along)]
        return [*terms, f"{node.value}_start"] if REST in node.along else terms

    def load(self, let: Let) -> list[str]:
        node = let.node
        if node.op != "load":
            return super().load(let)
        self._loading = node
        return self.masking(node) + self.or_default(
            let, self.optional, self.pointer(node.value), self.load_statements
        )

    def load_statements(self, let: Let) -> list[str]:
        """For a tensor that the call has given."""
        return super().load(let)

    def masking(self, load: Node) -> list[str]:
        """The lines that give a load's masks their variables."""
        return self._masking(self._spanned(load.value))

    def gated(self, let: Let, mask: str) -> str:
        return super().gated(let, self.unfolded(let.node, mask))

    def unfolded(self, load: Node, mask: str) -> str:
        """Along an axis of one element the index is a constant, unless that axis is the grid's first."""
        may_fold = set(self.of_groups(self.stage.grid)[:1]).isdisjoint(self._spanned(load.value))
        return f"lanes.unfolded({mask})" if may_fold and self.may_skip_axes else mask

    def store(self, store: Store) -> list[str]:
        masking = self._masking(self._spanned(store.port))
        if not store.adds:
            return masking + super().store(store)
        access, value = self.access(store.port), self.typed(store.node)
        if self.atomic:
            end = f", {value.code}, {access.mask})"
            return masking + self.addressing(store.port, access, "atomics.add(", end)
        target, total = self.local("target"), self.local("added")
        old = f"tl.load({target}, {access.mask}).to({self.type_name(store.node)})"
        return [
            *masking,
            *self.addressing(store.port, access, f"{target} = ", ""),
            f"{total} = {old} {'|' if store.node.dtype == 'bool' else '+'} {value.within(Binding.PRODUCT)}",
            f"tl.store({target}, {self.tiles}cast_for({target}, {total}), {access.mask})",
            "tl.debug_barrier()  # the next turn may add to the same elements",
        ]

    def is_tile(self, node: Node) -> bool:
        return False  # a call's tile may span none of its axes

    def access(self, port: str) -> Access:
        node, spanned = self._node_of(port), self._spanned(port)
        if node is None:
            offsets, limits = self.offsets(port, {}, spanned), []
        else:
            positions = {axis: self.position(node, axis) for axis in self.by_axis(node)}
            limits = self.limits(node)
            offsets = self.offsets(port, positions, self.of(self.stage.graph.space.strided_axes(port)))
            if self.picks and (inside := self.condition(spanned, limits)):
                offsets = f"tl.where({inside}, {offsets}, 0)"  # Ascend reads every lane, and masks afterwards
        return Access(self.pointer(port), offsets, conjunction(self._masks(spanned) + limits))

    def pointer(self, port: str) -> str:
        return f"{self._source(port)}_ptr"

    def offsets(self, port: str, subscripts: Mapping[Axis, str], plain: Sequence[Axis]) -> str:
        indices = [(axis, f"{at}.to(INDEX)") for axis, at in subscripts.items()]
        indices += [(axis, self.at(axis)) for axis in plain]
        owner = self.axes.owners.get(port, port)
        return " + ".join(f"{index} * {owner}_stride_{axis.label}" for axis, index in indices)

    def by_axis(self, node: Node) -> dict[Axis, Node]:
        """The subscripts of a load or a scatter."""
        return {self.known[axis][0]: at for axis, at in zip(node.at, subscripts_of(node), strict=True)}

    def position(self, node: Node, axis: Axis) -> str:
        return self.typed(self.by_axis(node)[axis]).code

    def limits(self, node: Node) -> list[str]:
        """The masks that a subscripted access needs beside its tile's."""
        return [] if node.op == "load" else [self.value(node.args[1])]

    def masked_along(self, load: Node) -> frozenset[str]:
        return load.along

    def comparisons(self, axes: Sequence[Axis]) -> list[str]:
        return [f"{self.at(axis)} < {axis.extent}" for axis in axes if axis in self.tiled]

    def extent_behind(self, node: Node) -> str:
        kind, _, name = node.value.partition("_") if node.op == "scalar" else ("", "", "")
        is_size = kind in ("size", "count") and name in self.axes.signature.sized and name != REST
        return self.known[name][0].extent if is_size and name in self.known else ""

    def condition(self, axes: Sequence[Axis], limits: Sequence[str] = ()) -> str:
        """A mask as a value, which Ascend works out for each lane."""
        return all_of([*self._before_ends(axes), *(Text(f"({limit})") for limit in limits)]).code

    def _before_ends(self, axes: Sequence[Axis]) -> list[Text]:
        return [self.calling("less", self.at(axis), axis.extent) for axis in axes if axis in self.tiled]

    def in_grid(self, condition: str) -> str:
        return all_of([Text(condition), *self._before_ends(self.axes.grid)]).code

    def is_in_row(self, reduction: Node) -> str:
        return self.condition(self.of(reduction.over))

    def padded_with(self, in_row: str, value: str, padding: str) -> str:
        """A call's tile may span other axes, and not the row."""
        return self.calling("choose", in_row, value, padding).code

    def may_be_scalar(self, load: Node) -> bool:
        return self.tensors.get(load.value) in self.optional

    def can_pad(self, load: Node, reduction: Node, value: float) -> bool:
        tensor = self.tensors.get(load.value)
        return (
            tensor is not None
            and tensor not in self.optional
            and not load.args
            and reduction.over <= load.along
        )

    def compute(self, node: Node) -> list[str]:
        if node.op in _REDUCTIONS:
            return [f"{self.name(node)} = {self.scanned(node)}"]
        return super().compute(node)

    def start(self, reduction: Node) -> list[str]:
        along = reduction.along.difference(reduction.at) | reduction.over
        first = self.filled(reduction, self.identity(reduction), along)
        lines = [f"{self.accumulator(reduction)} = {first}"]
        if (reduction.op, reduction.dtype) == ("cumsum", "float32"):
            lines.append(f"{self.names.of(('lost', reduction), 'lost')} = {first}")
        return lines

    def start_carried(self, leaf: Node) -> list[str]:
        return [f"{self.name(leaf)} = {self.filled(leaf, self.identity(leaf), leaf.along)}"]

    def filled(self, node: Node, value: str, along: frozenset[str]) -> str:
        lanes = [self.lanes(axis) for axis in self.of(along) if axis in self.tiled]
        shape = f"({' + '.join(lanes)})" if len(lanes) > 1 else "".join(lanes)
        return f"tl.full({f'{shape}.shape' if lanes else '()'}, {value}, {self.accumulator_type(node)})"

    def scan(self, node: Node) -> list[str]:
        name, running, (axis,) = self.name(node), self.accumulator(node), self.of(node.at)
        own = self.names.of(("in tile", node), f"{name}_in_tile")
        lines, last = [f"{own} = {self.scanned(node)}"], own
        if axis in self.tiled:
            last = self.padded_with(
                f"{self.lanes(axis)} == {self.block_length(axis)} - 1", own, self.identity(node)
            )
            ending = replace(node, op=_REDUCTIONS[node.op], over=frozenset(node.at), at=())
            last = self.reduced(replace(ending, along=node.along - ending.over), last)
        if node.op != "cumsum":
            joined = f"{self.extreme(node)}({running}, {{}})"
            return [*lines, f"{name} = {joined.format(own)}", f"{running} = {joined.format(last)}"]
        if node.dtype != "float32":
            return [*lines, f"{name} = {running} + {own}", f"{running} += {last}"]
        lost = self.names.of(("lost", node), "lost")
        adding = f"{running}, {lost} = {self.lanes_helpers}add_keeping_error({running}, {lost}, {last})"
        return [*lines, f"{name} = {running} + ({lost} + {own})", adding]

    def across(self, reduction: Node, value: str) -> str:
        if self.needs_fixed_order(reduction) and not self._is_row_by_one:
            return f"{self.lanes_helpers}invariant_sum({value})"
        return self.reduced(reduction, value)

    def reduced(self, reduction: Node, value: str) -> str:
        for axis in reversed(self.of(reduction.over)):
            value = f"lanes.{reduction.op}({value}, {place_of(axis)})"
        return value

    def scanned(self, node: Node) -> str:
        """Lanes past the row's end come last, so no element of the row sees them."""
        (axis,) = self.of(node.at)
        if axis not in self.tiled:
            return self.typed(node.args[0]).code
        arguments = [self.typed(node.args[0]).code, self.lanes(axis), self.place(axis), f'"{node.op}"']
        scan = "scan_by_doubling" if self.needs_fixed_order(node) else self.usual_scan
        return f"{self.lanes_helpers}{scan}({', '.join(arguments)})"

    def trips(self, axes: Sequence[Axis]) -> str:
        return " * ".join(map(self.count, axes)) or "1"

    def _source(self, port: str) -> str:
        return self.sources.get(port, port)

    def _address_parameters(self, port: str) -> list[str]:
        owner = self.axes.owners.get(port, port)
        return [
            f"{self._source(port)}_ptr",
            f"{owner}_start",
            *(f"{owner}_stride_{a.label}" for a in self.every),
        ]

    def _node_of(self, port: str) -> Node | None:
        """The load or the scatter, if a port has subscripts."""
        stored = self.stage.graph.stores.get(port)
        node = stored or self._loading
        return node if node and subscripts_of(node) and (stored is None or node.op != "load") else None

    def _spanned(self, port: str) -> list[Axis]:
        """The axes along which a port's address varies, and that need a mask."""
        if port in self.stage.graph.stores:
            return self.of(self.stage.graph.space.axes_of(port))
        return self.of(self.masked_along(self._loading)) if self._loading else []

    def _masks(self, axes: Sequence[Axis]) -> list[str]:
        masks = self.comparisons(axes)
        return [self._offsets.get(conjunction(masks), conjunction(masks))] if len(masks) > 1 else masks

    def _masking(self, axes: Sequence[Axis]) -> list[str]:
        """A mask along several axes gets a variable."""
        masks = self.comparisons(axes)
        if len(masks) < 2 or conjunction(masks) in self._offsets:
            return []
        labels = "_".join(axis.label for axis in axes if axis in self.tiled)
        is_whole = len(masks) == len([axis for axis in self.tiled if axis != PARTIAL]) and PARTIAL not in axes
        name = self._offsets[conjunction(masks)] = self.mask if is_whole else self.local(f"in_{labels}")
        return [f"{name} = {conjunction(masks)}"]


def optional_inputs(op: Op, step: StepGraphs) -> dict[str, float]:
    """The float inputs that a call may leave out, with their value then."""
    return {
        operand.name: float(operand.default)
        for operand in op.signature.inputs
        if isinstance(operand.default, int | float)
        and operand.name in step.tensors.values()
        and all("float" in variant.tensors[operand.name] for variant in step.graphs)
    }
