"""An exported kernel of one step: the same walk as a generated one, with a fixed tile over dense tensors."""

from collections.abc import Mapping, Sequence

from opreg.emit.families import Family
from opreg.emit.forms import COMPARISONS, Form
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import REST, axes_name
from opreg.schedule import Stage, Store
from opreg_triton.export.brevity import TRIPS
from opreg_triton.export.casts import CastWalker
from opreg_triton.export.dense import offset_of, places_of
from opreg_triton.export.extremes import ExtremeWalker
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.pairs import PairWalker
from opreg_triton.export.scalars import ScalarWalker
from opreg_triton.export.segments import lone_segments
from opreg_triton.nests.shifts import ShiftWalker
from opreg_triton.nests.subscripts import is_shift
from opreg_triton.support._axes import Axis
from opreg_triton.support._step_axes import StepAxes
from opreg_triton.vector_walker import Access
from opreg_triton.walker import Kernel

BLOCKS = ("BLOCK_M", "BLOCK_N")


class StepWalker(ScalarWalker, ExtremeWalker, CastWalker, PairWalker, ShiftWalker):
    functions = tiles = lanes_helpers = "_"
    may_skip_axes = False

    def __init__(
        self,
        op: Op,
        family: Family,
        stage: Stage,
        step: StepGraphs,
        tile: Sequence[str],
        helpers: Helpers,
        takes_trips: bool = False,
        is_generic: bool = False,
    ) -> None:
        """`tile` has the spec's axes that a tile spans, outermost first. A trip takes one of any other.

        A generic kernel is written so that another step might share it.
        """
        axes = StepAxes(op.signature, step.number, is_dense=True)
        self.extents = {axis.covers[0]: axis.extent for axis in axes.named}
        self.places = places_of(op.signature.with_words(family.variants[0].words), axes.step, self.extents)
        self.pointers = list(dict.fromkeys(f"{tensor}_ptr" for tensor in step.tensors.values()))
        sources = {axes.accesses[port].source for port in stage.ports}
        self.segments = lone_segments(op.signature, sources) if is_generic else []
        for segment in self.segments:
            self.places |= {
                p: segment.told(self.places[p]) for p in sources.intersection(segment.tensor.ports)
            }
        self.bounds = [name for segment in self.segments for name in (segment.start, segment.width)]
        reserved = [*self.pointers, *self.bounds, *self.extents.values(), *BLOCKS, "libdevice", TRIPS]
        super().__init__(op, family, stage, step, axes=axes, reserved=reserved)
        self.helpers, self.tiled, self.optional = helpers, axes.of(tile), {}
        self.takes_trips, self.is_generic = takes_trips, is_generic
        self.usual_scan = "stock_scan" if helpers.for_cuda else "scan_by_doubling"

    def written(self, name: str, summary: str) -> Kernel:
        constants = [*BLOCKS, *(f"DTYPE_{variable}" for variable in self.family.variants[0].dtypes)]
        offered = [*self.pointers, *self.bounds, *self.scalars, *self.extents.values()]
        return self.kernel(name, summary, offered, constants)

    @property
    def names_by_side(self) -> dict[str, str]:
        """For the variables of the tile's axes, names that would suit any axes."""
        found: dict[str, str] = {}
        for axis, side in zip(reversed(self.tiled), ("column", "row"), strict=False):
            found |= {f"{axis.label}{end}": f"{side}{end}" for end in ("_lanes", "_tiles")}
            found |= {self.at(axis): side, axis.extent: f"n_{side}s"}
        return found

    def cast_for(self, store: Store) -> str:
        saturated = self.saturated(store) if self.spans_row(store.node) else ""
        return saturated or super().cast_for(store)

    def form(self, node: Node) -> Form:
        """Only tiles of integers need a helper to be ordered."""
        if node.op in ("lt", "le") and not self.is_tile(node):
            return COMPARISONS[node.op]
        return super().form(node)

    def addressing(self, port: str, access: Access, start: str, end: str) -> list[str]:
        """For steps to come out alike, the lengths of their names must not decide what gets a variable."""
        if not self.is_generic or not access.offsets:
            return super().addressing(port, access, start, end)
        lines, offsets = [], access.offsets
        if ".to(tl.int64)" in offsets:
            if offsets not in self._offsets:
                self._offsets[offsets] = self.names.of(("offsets", offsets), f"{self.tensors[port]}_offsets")
                lines.append(f"{self._offsets[offsets]} = {offsets}")
            offsets = self._offsets[offsets]
        return [*lines, f"{start}{access.pointer} + {offsets}{end}"]

    def offsets_variable(self, tensor: str, offsets: str) -> tuple[list[str], str]:
        return ([], offsets) if offsets.isidentifier() else super().offsets_variable(tensor, offsets)

    def is_tile(self, node: Node) -> bool:
        return any(axis in self.tiled for axis in self.of(node.along))

    def spans_row(self, node: Node) -> bool:
        return any(axis in self.axes.row and axis in self.of(node.along) for axis in self.tiled[-1:])

    def may_round_scalar(self, store: Store) -> bool:
        return not self.helpers.for_cuda and super().may_round_scalar(store)

    def block_length(self, axis: Axis) -> str:
        return BLOCKS[self.tiled.index(axis) - len(self.tiled)]

    def count(self, axis: Axis) -> str:
        return TRIPS if self.takes_trips and axis == self.tiled[-1] else super().count(axis)

    def place(self, axis: Axis) -> str:
        return str(self.tiled.index(axis))

    def lanes_value(self, axis: Axis) -> str:
        turned = ("[:, None]", "[None, :]")[self.tiled.index(axis)] if len(self.tiled) > 1 else ""
        return f"tl.arange(0, {self.block_length(axis)}){turned}"

    def padded_with(self, in_row: str, value: str, padding: str) -> str:
        """Along the tile's last axis a mask is never a single value."""
        if self.tiled[-1] in self.axes.row:
            return f"tl.where({in_row}, {value}, {padding})"
        return super().padded_with(in_row, value, padding)

    def prefetching(self, bounds: str) -> str:
        return f"range({bounds})"

    def widened(self, index: str) -> str:
        return index

    def grid(self) -> list[str]:
        axes, tile = self.of_groups(self.stage.grid), self.local("tile")
        head = f"for {tile} in range(tl.program_id(0), {self.trips(axes)}, tl.num_programs(0)):"
        return [head, *indented([*self.finding(tile, axes), *self.tile_body()])]

    def pointer(self, port: str) -> str:
        return f"{self.tensors[port]}_ptr"

    def access(self, port: str) -> Access:
        access, start = super().access(port), self.places[self.sources[port]].start
        return access._replace(
            pointer=" + ".join([access.pointer, *(" * ".join(each) or "1" for each in start)])
        )

    def offsets(self, port: str, subscripts: Mapping[Axis, str], plain: Sequence[Axis]) -> str:
        indices = [*subscripts.items(), *((axis, self.at(axis)) for axis in plain)]
        strides = self.places[self.sources[port]].strides
        return offset_of((index, strides[axis.covers[0]]) for axis, index in indices)

    def extent_behind(self, node: Node) -> str:
        """`...` is one axis here."""
        rest = axes_name([REST])
        if node.op == "scalar" and node.value in (f"size_{rest}", f"count_{rest}") and REST in self.known:
            return self.extents[REST]
        return super().extent_behind(node)

    def index_terms(self, node: Node) -> list[str]:
        name = node.value.removeprefix("index_")
        axes = self.axes.of(dict(self.op.signature.products)[name])
        return [
            " * ".join([self.at(a), *(inner.extent for inner in axes[k + 1 :])]) for k, a in enumerate(axes)
        ]

    def bounds_tests(self, node: Node) -> list[str]:
        """A load takes its bounds test as a mask too, since a table may have no row at all."""
        limits = []
        for at in node.args if node.op == "load" else ():
            clamp = at.args[0] if at.op == "cast" else at
            if not is_shift(at) and clamp.op == "where" and self.value(clamp.args[0]).isidentifier():
                limits.append(self.value(clamp.args[0]))
        return limits

    def is_far(self, load: Node, subscript: Node) -> bool:
        return not self.helpers.for_cuda and super().is_far(load, subscript)

    def filled(self, node: Node, value: str, along: frozenset[str]) -> str:
        spanned = [axis for axis in self.of(along) if axis in self.tiled]
        lengths = (
            [self.block_length(axis) if axis in spanned else "1" for axis in self.tiled] if spanned else []
        )
        shape = f"({lengths[0]},)" if len(lengths) == 1 else f"({', '.join(lengths)})"
        if value == "0" and lengths:
            return f"tl.zeros({shape}, {self.type_name(node)})"
        return f"tl.full({shape}, {value}, {self.type_name(node)})"

    def reduced(self, reduction: Node, value: str) -> str:
        """A single result is a scalar."""
        spanned = [axis for axis in self.of(reduction.over) if axis in self.tiled]
        if not spanned:
            return value
        if any(axis in self.tiled for axis in self.of(reduction.along)):
            return self.reduction(reduction, f"{value}, {self.place(spanned[0])}", ", keep_dims=True")
        return self.reduction(reduction, value if reduction.op == "sum" else f"{value}, None")
