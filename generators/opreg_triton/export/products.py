"""An exported kernel of a step that has a `dot`: the streamed one, over dense tensors, with its tiles."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import groupby
from types import SimpleNamespace
from typing import Any

from opreg.board import Chip
from opreg.dtypes import FLOATS, ITEMSIZE
from opreg.emit import Names
from opreg.emit.families import Family
from opreg.emit.forms import Form, Text, call
from opreg.ir import Node
from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import Dim
from opreg.schedule import Stage
from opreg_triton.ascend.planner import step_layout, tile_elements
from opreg_triton.cube.axes import axes_of, needs_of
from opreg_triton.cube.source import programs_of
from opreg_triton.cube.values import Move, taken_as
from opreg_triton.export.brevity import stating
from opreg_triton.export.dense import offset_of, places_of, shapes_of, stacked_place
from opreg_triton.export.function import MOST_PARAMETERS
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.merging import renamed
from opreg_triton.export.scalars import ScalarWalker
from opreg_triton.export.twins import TwinWalker
from opreg_triton.export.widths import can_widen
from opreg_triton.support._cube_axes import OUTER_REST, SHARES, CubeAxes
from opreg_triton.support._cube_schedule import CubeProblem, CubeTiling, choose
from opreg_triton.walker import Kernel

WIDTHS = (32, 64, 128, 256)  # of the tile that holds a nested axis
_LARGE = 2**14
# With three products a trip, 64 rows of narrow heads can overflow the UB, and no export halves a tile.
_ROWS_OF_GRADIENT = 32
# Narrower heads get no more rows than this width, since the scores of more can overflow the UB too.
_USUAL_WIDTH = 128
# Tiles for the least that recent GPUs have, since an export does not know which it will meet.
_ANY_GPU = SimpleNamespace(arch="cuda", cores=1, shared_memory=99 * 1024)


class Sparing(IntEnum):
    """What the function does to spare its kernel parameters. Each includes those before it."""

    NOTHING = 0
    WIDTHS = 1  # it fills nested axes up to their tile, which is then their extent
    STACKING = 2  # it stacks tensors that have one value for each row


class ProductWalker(ScalarWalker, TwinWalker):
    """Positions have 32 bits, and offsets 64. A nested axis's tile decides the others."""

    functions = tiles = cube = "_"
    index_type, to_index = "tl.int32", ""

    def __init__(
        self, op: Op, step: StepGraphs, family: Family, helpers: Helpers, chip: Chip | None, sparing: Sparing
    ) -> None:
        (stage,) = programs_of(op, family)[0].stages
        axes = _with_one_rest(axes_of(stage))
        own = op.signature.steps[step.number]
        self.accesses = {access.port: access for access in (*own.reads, *own.writes)}
        self.twins = {twin: axis for access in own.reads for axis, twin in access.renamed}
        signature = op.signature.with_words(family.variants[0].words)
        named = [axis for each in (*signature.inputs, *signature.outputs) for axis in each.axes]
        named += [axis for temporary in own.temporaries for axis in temporary.axes]
        self.extents = {axis: axes.extent(axis) for axis in axes.all if axis != SHARES}
        self.extents |= {axis: _extent_name(axis) for axis in named if axis not in self.extents}
        self.places = places_of(signature, own, self.extents)
        self.helpers, self.shapes = helpers, shapes_of(signature, own)
        widths = list(dict.fromkeys(self.twins.get(axis, axis) for axis in axes.nested))
        can_pad = set(widths).isdisjoint([*axes.batch, axes.rows, *axes.outer, axes.depth]) and all(
            can_widen(signature, own, stage.graph, axis) for axis in widths
        )
        self.takes_empty_nested_axes = chip is not None and not can_pad
        # Of the spec's axes, those that the function fills up to the tile, and all that it may add zeros to.
        self.filled_up = self.padded = widths if can_pad and sparing >= Sparing.WIDTHS else []
        if chip and can_pad and not self.filled_up:  # no product is taken if the result has no columns
            self.padded = [axis for axis in widths if axis != axes.columns]
        self.stack = Names([*step.tensors.values()]).fresh("per_row")
        self.stacked = self._alike(step, family, stage, axes) if sparing >= Sparing.STACKING else []
        for source, place in self.places.items():
            if place.tensor in self.stacked:
                shape, part = self.shapes[place.tensor], self.stacked.index(place.tensor)
                self.places[source] = stacked_place(self.stack, shape, part, len(self.stacked), self.extents)
        self.grid_axes = [axis for axis in (*axes.batch, axes.rows, axes.columns) if axis]
        while len(axes.batch) > 1 and self._is_one_run(stage, *axes.batch[:2]):
            axes = axes._replace(batch=axes.batch[1:])
        pointers = list(dict.fromkeys(f"{self._passed_as(tensor)}_ptr" for tensor in step.tensors.values()))
        reserved = [*pointers, *self.extents.values(), "n_matrices", "libdevice"]
        super().__init__(op, step, family, stage, axes, reserved)
        self.scalars = {name: node for name, node in self.scalars.items() if not self._extent_behind(node)}
        self.addresses = pointers
        self.sizes = [*self.extents.values(), "n_matrices" if axes.nested else "n_tiles"]
        self.tilings = self._tilings(chip)
        self.on_950 = chip is not None and chip.family.arch == "a5"
        if axes.columns and self._is_as_wide(axes.columns):
            self.twin = next((axis for axis in axes.nested if self.twins.get(axis) == axes.columns), None)
        if axes.nested:  # the vector unit has the results anyway, so a test at run time costs nothing
            self.n_terms = " * ".join(self.extents[axis] for axis in (*axes.outer, axes.depth))
            self.has_terms = f"{self.n_terms} > 0"

    def written(self, name: str, summary: str) -> Kernel:
        """No size is passed twice: not as a twin axis's, nor as a product of others that are there."""
        if self.stacked:
            *others, last = self.stacked
            summary = f"`{self.stack}` has {', '.join(others)} and {last} along its last axis but one."
        kernel = super().written(name, summary)
        same = {self.extents[twin]: self.extents[axis] for twin, axis in self.twins.items()}
        parameters = list(dict.fromkeys(same.get(each, each) for each in kernel.parameters))
        fixed = [self.extents[axis] for axis in self.filled_up if self.extents[axis] in parameters]
        widths = [f"{extent}: tl.constexpr = {self.axes.block(self.axes.nested[0])}" for extent in fixed]
        parameters = [each for each in parameters if each not in fixed]
        stacked = [self.extents[axis] for axis in self.grid_axes if axis not in self.axes.tiled]
        if "n_matrices" in parameters and set(stacked) <= set(parameters):
            parameters.remove("n_matrices")
            same["n_matrices"] = " * ".join(stacked) or "1"
        kernel = kernel._replace(parameters=parameters, body=[*widths, *renamed(kernel.body, same)])
        never_constant = [each for each in parameters if each in self._harmful_as_constants()]
        kernel = kernel._replace(unspecialised=[*never_constant, *kernel.unspecialised])
        if len(parameters) > MOST_PARAMETERS and not self.axes.nested:
            return self._with_own_blocks(kernel)
        return self.with_one_block(kernel)

    def _harmful_as_constants(self) -> set[str]:
        """Triton compiles an extent of 1 into the kernel, and Ascend's compilers then go wrong on these."""
        if self.helpers.for_cuda:
            return set()
        # A table's length is in the mask of its loads, which 1.1.0 miscompiles if it is a constant.
        axes = [axis for access in self.accesses.values() for axis in access.subscripts]
        if self.on_950 and not self._is_dense():
            axes.append(self.axes.depth)
        return {self.extents[axis] for axis in axes}

    def _alike(self, step: StepGraphs, family: Family, stage: Stage, axes: CubeAxes) -> list[str]:
        """The most tensors of one shape and dtype that the kernel only reads, a vector at a time."""
        written = {step.tensors[port] for port in stage.graph.stores}
        found: dict[tuple[tuple[Dim, ...], tuple[str, ...]], list[str]] = {}
        for port, tensor in step.tensors.items():
            shape = self.shapes.get(tensor, ())
            named = {axis for dim in shape for axis in dim.axes}
            is_plain = all(len(dim.factors) == len(dim.axes) == 1 for dim in shape)
            is_vector = len(named.intersection(axes.tiled)) <= 1 and named.isdisjoint(self.padded)
            if shape and not shape[-1].is_rest and is_plain and is_vector and tensor not in written:
                dtypes = tuple(step.dtype_of(port, variant) for variant in family.variants)
                alike = found.setdefault((tuple(Dim(dim.factors) for dim in shape), dtypes), [])
                if tensor not in alike:
                    alike.append(tensor)
        most = max(found, key=lambda key: (len(found[key]), len(key[0])), default=None)
        return found[most] if most and len(found[most]) > 1 else []

    @property
    def reshaped(self) -> list[str]:
        """The tensors that the function stacks or widens."""
        shapes = {name: self.shapes.get(name) for name in self.step.tensors.values()}
        widened = [name for name, shape in shapes.items() if shape and set(shape[-1].axes) & set(self.padded)]
        return [*self.stacked, *widened]

    def _passed_as(self, tensor: str) -> str:
        return self.stack if tensor in self.stacked else tensor

    def _masks(self, shape: Sequence[str]) -> list[str]:
        masks = zip(shape, super()._masks(shape), strict=True)
        return [mask for axis, mask in masks if not self._fills_its_tile(axis)]

    def _past_the_end(self, node: Node, axis: str) -> float | None:
        return 0 if self._fills_its_tile(axis) else super()._past_the_end(node, axis)

    def _fills_its_tile(self, axis: str) -> bool:
        return self.twins.get(axis, axis) in self.filled_up and self._is_as_wide(axis)

    def _is_as_wide(self, axis: str) -> bool:
        """Whether its tile is that of the nested axes."""
        blocks = {width: tiling.blocks[axis] for width, tiling in self.tilings.items()}
        return axis in self.axes.nested or all(block == width for width, block in blocks.items())

    def _with_own_blocks(self, kernel: Kernel) -> Kernel:
        """Every call has the same tile, so the kernel can state it."""
        blocks = self.tilings[0].blocks
        return stating(kernel, {self.axes.block(axis): str(blocks[axis]) for axis in self.axes.tiled})

    def known_extents(self) -> Mapping[str, str]:
        return {axis: extent for axis, extent in self.extents.items() if axis not in self.padded}

    def typing_scalar(self, node: Node) -> list[str]:
        if extent := self._extent_behind(node):
            return [f"{self.name(node)} = tl.cast({extent}, tl.float32)"]
        return super().typing_scalar(node)

    def _extent_behind(self, scalar: Node) -> str:
        """A size that the formula reads as a float, if the kernel has that extent anyway."""
        extents = {f"count_{axis}": extent for axis, extent in self.known_extents().items()}
        return extents.get(scalar.value, "")

    def known_constants(self) -> dict[str, str]:
        """A float type is that of a tensor."""
        found = self._derived_blocks() if self.axes.nested else {}
        for operand in (*self.op.signature.inputs, *self.op.signature.outputs):
            is_float = all(variant.tensors[operand.name] in FLOATS for variant in self.family.variants)
            is_always_given = operand.default is None and not operand.bare
            if is_float and is_always_given and f"{operand.name}_ptr" in self.addresses:
                found.setdefault(f"DTYPE_{operand.dtype}", f"{operand.name}_ptr.dtype.element_ty")
        return found

    def _derived_blocks(self) -> dict[str, str]:
        first = self.axes.nested[0]
        width, found = self.axes.block(first), {}
        for axis in (axis for axis in self.axes.tiled if axis != first):
            blocks = {each: tiling.blocks[axis] for each, tiling in self.tilings.items()}
            # The widest of each run of widths that have one length.
            *choices, (last, _) = [(block, max(run)) for block, run in groupby(blocks, blocks.__getitem__)]
            tests = [f"{block} if {width} <= {widest} else " for block, widest in choices]
            found[self.axes.block(axis)] = width if self._is_as_wide(axis) else f"{''.join(tests)}{last}"
        return found

    def grid(self) -> list[str]:
        axes = self.axes
        counts = [f"tl.cdiv({axes.extent(a)}, {axes.block(a)})" for a in self.sides if a]
        counting = f"n_tiles = {' * '.join(['n_matrices', *counts])}"
        return [counting, *super().grid()] if axes.nested else super().grid()

    def as_index(self, counter: str) -> str:
        return counter

    def _is_one_run(self, stage: Stage, outer: str, inner: str) -> bool:
        """Whether an index along `inner` may run on through `outer`, as heads do through a batch."""
        counted = {axis for node in stage.graph.leaves("index") for axis in node.along}
        if counted & {outer, inner} or any({outer, inner} & {*a.subscripts} for a in self.accesses.values()):
            return False
        for place in self.places.values():
            if outer in place.strides and inner in place.strides:
                if [*place.strides[outer]] != [self.extents[inner], *place.strides[inner]]:
                    return False
            elif outer in place.strides or inner in place.strides:
                return False
        return True

    def _tilings(self, chip: Chip | None) -> Mapping[int, CubeTiling]:
        """By the width of the nested axes' tile. Without such an axis there is one, for the width 0."""
        bounds = {group.name: group.bound for group in self.step.groups if group.nested}
        widest = max(filter(None, bounds.values()), default=0)
        widths = [width for width in WIDTHS if width < 2 * widest] or [WIDTHS[0] if widest else 0]
        return {width: self._tiling(chip, width) for width in widths}

    def _tiling(self, chip: Chip | None, width: int) -> CubeTiling:
        axes, variants = self.axes, self.family.variants
        extents = dict.fromkeys(axes.all, _LARGE)
        if width:
            extents |= dict.fromkeys([*axes.nested, *filter(None, [axes.columns])], width)
        dots = self.stage.graph.leaves("dot")
        itemsizes = [ITEMSIZE[taken_as(dot, variant)] for variant in variants for dot in dots]
        needs = needs_of(self.step, self.family, axes, self.stage)
        if chip and axes.rows and len(needs.products) > 2:
            extents[axes.rows] = _ROWS_OF_GRADIENT
        if chip and axes.rows and 0 < width < _USUAL_WIDTH:
            extents[axes.rows] = self._tiling(chip, _USUAL_WIDTH).blocks[axes.rows]
        problem = CubeProblem(axes, needs, extents, max(itemsizes), may_split=False, has_int8=1 in itemsizes)
        machine: Any = _ANY_GPU
        if chip is None:
            return choose(problem, machine, 0)
        machine = SimpleNamespace(arch=chip.family.arch, cores=chip.vector_cores)
        layout = step_layout(self.step) if self._is_dense() else "strided"
        return choose(
            problem, machine, min(tile_elements(self.op, v, layout, machine.arch) for v in variants)
        )

    def _is_dense(self) -> bool:
        """Whether each tile is dense along one of its axes."""
        for port in self.step.tensors:
            tiled = [axis for axis in self.kernel_axes(self._strided(port)) if axis in self.axes.tiled]
            if tiled and all(self._stride(port, axis) for axis in tiled):
                return False
        return True

    def _strided(self, port: str) -> list[str]:
        access = self.accesses[port]
        axes = [axis for axis in self.places[access.source].strides if axis not in access.subscripts]
        return [dict(access.renamed).get(axis, axis) for axis in axes]

    def _stride(self, port: str, axis: str) -> list[str]:
        return list(self.places[self.accesses[port].source].strides[self.twins.get(axis, axis)])

    def helper(self, name: str, arity: int) -> Form:
        return self.helpers.inlined(name) or super().helper(name, arity)

    def weight(self, dot: Node) -> Form:
        return self.helper("exp", 1) if not self.helpers.for_cuda or dot.value_variable else call("tl.exp", 1)

    def own_tiles(self) -> str:
        return "tl.program_id(0), n_tiles, tl.num_programs(0)"

    def default(self, load: Node) -> float | None:
        return super().default(load) if may_stay_none(self.op, self.step.tensors[load.value]) else None

    def is_raw(self, node: Node) -> bool:
        return super().default(node) is None and super().is_raw(node)

    def tensor_pointer(self, port: str) -> str:
        return f"{self._passed_as(self.step.tensors[port])}_ptr"

    def pointer(self, port: str) -> str:
        start = self.places[self.accesses[port].source].start
        return " + ".join([self.tensor_pointer(port), *(" * ".join(each) or "1" for each in start)])

    def offset_terms(self, port: str, moves: Sequence[Move]) -> list[str]:
        subscripts = self.accesses[port].subscripts
        axes = [along if isinstance(along, str) else subscripts[along] for along, _, _ in moves]
        strides = [self._stride(port, axis) for axis in axes]
        return [offset_of(zip((move.position for move in moves), strides, strict=True))] if moves else []

    def flat_index(self, node: Node) -> str:
        source = self.accesses[node.value].source.removeprefix("index_")
        renamed = dict(self.accesses[node.value].renamed)
        axes = [renamed.get(axis, axis) for axis in dict(self.op.signature.products)[source]]
        terms = []
        for k, axis in enumerate(axes):
            index = self.lined_up(Text(self.index_of(axis)), self.shape([axis]), self.shape_of(node))
            terms.append(" * ".join([index.code, *(self.extents[inner] for inner in axes[k + 1 :])]))
        return " + ".join(terms)

    def load_masks(self, node: Node) -> list[str]:
        """A table may have no row at all, and then not even its first may be read."""
        has_rows = [f"({self.extents[axis]} > 0)" for axis in self.accesses[node.value].subscripts]
        return [*super().load_masks(node), *has_rows]


def may_stay_none(op: Op, name: str) -> bool:
    """Whether the kernels test if an input was left out. Otherwise the function fills a tensor for it."""
    operand = next((each for each in op.signature.inputs if each.name == name), None)
    if operand is None or operand.bare or not isinstance(operand.default, int | float):
        return False
    return all(step.has_dot for step in op.steps if name in step.tensors.values())


def _extent_name(axis: str) -> str:
    return axis if axis[0].isupper() and len(axis) <= 3 else f"n_{axis}"


def _with_one_rest(axes: CubeAxes) -> CubeAxes:
    """In a dense tensor, `...` is a single run."""
    batch, outer = (tuple(axis for axis in own if axis != OUTER_REST) for own in (axes.batch, axes.outer))
    return axes._replace(batch=batch, outer=outer)
