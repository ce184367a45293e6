"""The export of an op that has steps. Its function makes each input dense, and launches each step in turn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from opreg.board import Chip
from opreg.emit.families import Family
from opreg.emit.lining import declared_place
from opreg.ir import Node
from opreg.op import Op, StepGraphs, Variant
from opreg.powers import power_at_least
from opreg.runtime.dispatch import REST, Dim, Operand, Plan
from opreg.schedule import Program, schedule
from opreg.testing import Tiler, Tiling
from opreg_triton.ascend.planner import SMALLEST_TILE, step_layout, tile_elements
from opreg_triton.export.brevity import TRIPS, Brevity, for_any_row, serves_short_rows
from opreg_triton.export.casts import with_float32_joined
from opreg_triton.export.dense import places_of
from opreg_triton.export.function import (
    CUDA_TILE,
    CUDA_WIDEST,
    MOST_PARAMETERS,
    TARGET,
    Exported,
    Function,
    distinct,
    launched_alike,
)
from opreg_triton.export.helpers import Helpers
from opreg_triton.export.products import ProductWalker, Sparing, may_stay_none
from opreg_triton.export.segments import Copy, copies_of, without_copies
from opreg_triton.export.sharing import counterparts, neutral_names, with_names, without_repeats
from opreg_triton.export.step_kernels import BLOCKS, StepWalker
from opreg_triton.lines import words_in
from opreg_triton.lowering import named_families
from opreg_triton.nests.subscripts import indexed_axes, shifted_axes, with_shifts
from opreg_triton.support._cube_axes import HAS_TERMS
from opreg_triton.support._step_axes import StepAxes
from opreg_triton.walker import SUMMARIES, Kernel

_LINE = 128  # the longest side of a tile whose other side is reduced


class _Kernels(NamedTuple):
    """Those of one family of one step."""

    step: StepGraphs
    family: Family
    walker: StepWalker  # of the first
    by_program: Mapping[str, Kernel]
    tile: Sequence[str]  # the spec's axes
    elements: int
    narrowest: int  # along the tile's last axis
    widest: int
    own_names: Mapping[str, str] = {}  # by a shared kernel's name for a parameter, the walker's


class _Product(NamedTuple):
    """The kernel of one family of a step that has a `dot`."""

    step: StepGraphs
    family: Family
    walker: ProductWalker
    by_program: Mapping[str, Kernel]


def exported_steps(
    op: Op, variants: Sequence[Variant], helpers: Helpers, chip: Chip | None, brevity: Brevity
) -> Exported:
    by_step: list[list[_Kernels | _Product]] = []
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
    reshaped = {name for each in found if isinstance(each, _Product) for name in each.walker.reshaped}
    function, launches = _StepsFunction(op, variants, reshaped, copies), []
    for own in by_step:
        launches += function.choosing([(each.family, function.launch(each, chip)) for each in own])
    launches = without_repeats(
        launches, (function.block_m, function.block_n, function.trips, function.kernel)
    )
    kernels = [kernel for each in found for kernel in each.by_program.values()]
    return Exported(function, kernels, launches, _tiler(found))


def _with_shared_kernels(
    op: Op, by_step: Sequence[Sequence[_Kernels | _Product]]
) -> list[list[_Kernels | _Product]]:
    """Steps whose kernels differ only in names all take those of the first."""
    left = [each for own in by_step for each in own if isinstance(each, _Kernels)]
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
) -> _Kernels:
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
            return _Kernels(step, family, walker, both, tile, elements, narrowest, widest)
    walkers, by_program = [], {}
    for program in filter(None, programs):
        walkers.append(walker_for(program.stages[0], step, tile, helpers))
        name, summary = (program.name, SUMMARIES[program.name]) if len(programs) > 1 else ("kernel", "")
        by_program[name] = walkers[-1].written(f"{stem}_{name}", summary)
    by_program = dict(zip(by_program, launched_alike([*by_program.values()]), strict=True))
    return _Kernels(step, family, walkers[0], by_program, tile, elements, narrowest, widest)


def _product(
    op: Op, step: StepGraphs, stem: str, family: Family, helpers: Helpers, chip: Chip | None
) -> _Product:
    for sparing in Sparing:
        walker = ProductWalker(op, step, family, helpers, chip, sparing)
        kernel = walker.written(f"{stem}_kernel", "")
        if len(kernel.parameters) <= MOST_PARAMETERS:
            break
    return _Product(step, family, walker, {"kernel": kernel})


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


class _StepsFunction(Function):
    def __init__(
        self, op: Op, variants: Sequence[Variant], reshaped: set[str], copies: Sequence[Copy]
    ) -> None:
        """The `reshaped` tensors keep their shapes, and are made dense for each launch."""
        super().__init__(op, variants)
        self._reshaped = reshaped
        self.extents = {**self.checks.extents, REST: self.checks.names.fresh("n_rows")}
        self._allocated: set[tuple[str, Variant]] = set()
        self._none = {operand.name for operand in op.signature.inputs if may_stay_none(op, operand.name)}
        updated = {output.updates for output in op.signature.outputs}
        self.copies_first = not reshaped
        self.before += map(self._copying, copies)
        self.rebind({o.name: self._dense(o) for o in op.signature.inputs if o.name not in updated | reshaped})
        for output in op.signature.outputs:
            for position, dim in enumerate(output.shape):
                if not dim.at:
                    continue
                # The kernels write it with that axis where its type has it.
                name, place = output.name, declared_place(output.shape, position)
                if output.updates:
                    self.before.append(f"{name} = {output.updates} = {output.updates}.contiguous()")
                    self.after.append(f"{name} = {name}.movedim({place}, {dim.at})")
                else:
                    self.before.append(f"{name} = {name}.movedim({dim.at}, {place})")
                    self.before.append(
                        f"{name} = torch.empty_like({name}, memory_format=torch.contiguous_format)"
                    )
                    self.after.append(f"{name} = {name}.movedim({place}, {dim.at}).contiguous()")

    def launch(self, kernels: _Kernels | _Product, chip: Chip | None) -> list[str]:
        if isinstance(kernels, _Product):
            return self._multiply(kernels, chip)
        walker, tile = kernels.walker, kernels.tile
        lines = self._allocating(kernels)
        blocks = dict(zip(reversed(tile), (self.block_n, self.block_m), strict=False))
        if tile:
            block = self.block(self.extents[tile[-1]], kernels.narrowest, kernels.widest)
            lines.append(f"{self.block_n} = {block}")
        if len(tile) > 1:
            least = " or 1" if kernels.widest > kernels.elements else ""
            lines.append(f"{self.block_m} = {kernels.elements} // {self.block_n}{least}")
        values = {
            f"{tensor}_ptr": self._argument(kernels, tensor) for tensor in kernels.step.tensors.values()
        }
        values |= {name: self.scalar(node) for name, node in walker.scalars.items()}
        values |= {
            extent: self.extents[axis] for axis, extent in walker.extents.items() if axis in self.extents
        }
        values |= {
            **dict(zip(BLOCKS, (self.block_m, self.block_n), strict=True)),
            **self.dtype_constants(kernels.family),
        }
        for segment in walker.segments:
            values[segment.start] = self._start_of(segment.tensor, segment.number)
            values[segment.width] = self._width_of(segment.tensor)
        values |= {shared: values[own] for shared, own in kernels.own_names.items() if own in values}
        counts = [
            f"triton.cdiv({self.extents[name]}, {blocks[name]})" if name in blocks else self.extents[name]
            for axis in walker.axes.grid
            for name in axis.covers
        ]
        grid = "VECTOR_CORES" if chip else " * ".join(counts) or "1"
        first, *others = distinct(kernels.by_program.values())
        if walker.takes_trips:
            values[TRIPS] = self.trips
            lines.append(f"{self.trips} = triton.cdiv({self.extents[tile[-1]]}, {self.block_n})")
        if others:
            fits = f"{self.extents[tile[-1]]} <= {kernels.widest}"
            lines.append(f"{self.kernel} = {first.name} if {fits} else {others[0].name}")
        head = f"{self.kernel if others else first.name}[({grid},)]"
        return [*lines, *self.launching(head, first, values, self.options(chip), bool(chip))]

    def _start_of(self, operand: Operand, segment: int) -> str:
        return " + ".join(map(self.checks.extent_of, operand.shape[-1].segments[:segment])) or "0"

    def _width_of(self, operand: Operand) -> str:
        name = self.checks.names.of(("width", operand.name), f"{operand.name}_width")
        if (line := f"{name} = {self.checks.extent_of(operand.shape[-1])}") not in self.before:
            self.before.append(line)
        return name

    def _copying(self, copy: Copy) -> str:
        output, source, segments = copy.output.name, copy.source.name, copy.source.shape[-1].segments
        start = self._start_of(copy.source, copy.segment) if copy.segment else ""
        end = self._start_of(copy.source, copy.segment + 1) if copy.segment + 1 < len(segments) else ""
        return f"{output}.copy_({source}.detach()[..., {start}:{end}].reshape({output}.shape))"

    def _multiply(self, product: _Product, chip: Chip | None) -> list[str]:
        walker, axes, local = product.walker, product.walker.axes, self.checks.names.of
        extents = {axis: self.extents[walker.twins.get(axis, axis)] for axis in walker.extents}
        lines, tilings = self._allocating(product), walker.tilings
        cut = [axis for axis in axes.tiled if axis not in axes.nested]
        blocks = {axis: str(min(tiling.blocks[axis] for tiling in tilings.values())) for axis in cut}
        if axes.nested:  # the kernel counts its tiles, so a GPU gets a program for each of the smallest
            width, nested = local("width", "width"), dict.fromkeys(extents[axis] for axis in axes.nested)
            lines.append(f"{width} = {self.block(self.largest([*nested]), min(tilings), max(tilings))}")
            blocks |= dict.fromkeys(axes.nested, width)
            if axes.columns and all(each.blocks[axes.columns] == own for own, each in tilings.items()):
                blocks[axes.columns] = width
        widths, reason = self._widths(walker)
        lines += reason
        extents = {axis: widths.get(walker.twins.get(axis, axis), own) for axis, own in extents.items()}
        grid = walker.grid_axes
        counts = [f"triton.cdiv({extents[a]}, {blocks[a]})" if a in blocks else extents[a] for a in grid]
        n_tiles = " * ".join(counts) or "1"
        if not axes.nested:
            lines.append(f"{local('n_tiles', 'n_tiles')} = {n_tiles}")
            n_tiles = local("n_tiles", "n_tiles")
        values = {f"{each}_ptr": self._argument(product, each) for each in product.step.tensors.values()}
        written = {product.step.tensors[port] for port in walker.stage.graph.stores}
        afterwards = []
        for tensor in walker.reshaped:
            name, last = self._variable(product, tensor), walker.shapes[tensor][-1].axes[0]
            if tensor in written:
                lines.append(f"{name} = _with_width({name}, {widths[last]})")
                afterwards.append(f"{name} = _with_width({name}, {self.extents[last]})")
            elif tensor not in walker.stacked:
                values[f"{tensor}_ptr"] = f"_dense(_with_width({name}, {widths[last]}))"
        if walker.stacked:
            stack, parts = (
                local("stack", walker.stack),
                [self._variable(product, each) for each in walker.stacked],
            )
            lines.append(f"{stack} = torch.stack([{', '.join(parts)}], -2)")
            values[f"{walker.stack}_ptr"] = f"_dense({stack})"
        values |= {axes.any_of(axis): f"{extents[axis]} > 0" for axis in axes.nested}
        values |= {**self.dtype_constants(product.family), "n_tiles": n_tiles}
        values["n_matrices"] = " * ".join(extents[axis] for axis in grid if axis not in blocks) or "1"
        values |= {name: self.scalar(node) for name, node in walker.scalars.items()}
        values |= {walker.extents[axis]: extent for axis, extent in extents.items()}
        values |= {axes.block(axis): block for axis, block in blocks.items()}
        values[HAS_TERMS] = f"{' * '.join(extents[axis] for axis in (*axes.outer, axes.depth))} > 0"
        (kernel,), tiling = product.by_program.values(), tilings[max(tilings)]
        on_gpu = {} if chip else {"num_warps": str(tiling.warps), "num_stages": str(tiling.stages)}
        head = f"{kernel.name}[({'VECTOR_CORES // 2' if chip else n_tiles},)]"
        launch = self.launching(head, kernel, values, {**self.options(chip), **on_gpu}, bool(chip))
        return [*lines, *launch, *afterwards]

    def _widths(self, walker: ProductWalker) -> tuple[dict[str, str], list[str]]:
        """By the spec's axis, the extent up to which its tensors get zeros. Then a comment on that."""
        if walker.filled_up:
            reason = "# The kernel takes rows as wide as its tile. Zeros add nothing to its products."
            return dict.fromkeys(walker.filled_up, self.checks.names.of("width", "width")), [reason]
        widths = {axis: f"{self.extents[axis]} or 1" for axis in walker.padded}
        reason = "# Ascend's cube would skip a product along an empty axis, so such an axis gets one zero."
        return widths, [reason] if widths else []

    def scalar(self, node: Node) -> str:
        return super().scalar(node).replace(f"math.prod({self.checks.rest})", self.extents[REST])

    def body(self, launches: Sequence[str]) -> list[str]:
        if self.extents[REST] in words_in(launches):
            self.before.insert(0, f"{self.extents[REST]} = {self.checks.rest}.numel()")
        return super().body(launches)

    def _dense(self, operand: Operand) -> str:
        name, checks = operand.name, self.checks
        if name in self._none:
            return f"None if {name} is None else _dense({name})"
        if operand.default is None or (operand.bare and len(self.signature.inputs) > 1):
            return f"_dense({name})"
        is_float = all("float" in variant.tensors[name] for variant in self.variants)
        dtype = "torch.float32" if is_float else checks.dtype(operand)
        filling = f"{checks.shape(operand.shape)}, {checks.default(operand)}, dtype={dtype}"
        return f"_dense(torch.full({filling}, device={checks.device}) if {name} is None else {name})"

    def _variable(self, kernels: _Kernels | _Product, tensor: str) -> str:
        return self.checks.names.of(tensor, tensor) if tensor in kernels.step.temporaries else tensor

    def _argument(self, kernels: _Kernels | _Product, tensor: str) -> str:
        is_input = any(operand.name == tensor for operand in self.signature.inputs)
        return (
            f"_dense({tensor})" if is_input and tensor in self._reshaped else self._variable(kernels, tensor)
        )

    def _allocating(self, kernels: _Kernels | _Product) -> list[str]:
        """The temporaries that no earlier step of these variants has."""
        lines = []
        for name, dtype, axes in self.signature.steps[kernels.step.number].temporaries:
            users = {(name, variant) for variant in kernels.family.variants}
            if not users <= self._allocated:
                size = " * ".join(self.extents[axis] for axis in axes) or "1"
                if name in self._reshaped:
                    size = self.checks.shape([Dim((axis,)) for axis in axes])
                arguments = f"{size}, dtype=torch.{dtype}, device={self.checks.device}"
                lines.append(f"{self._variable(kernels, name)} = torch.empty({arguments})")
            self._allocated |= users
        return lines


def _tiler(found: Sequence[_Kernels | _Product]) -> Tiler:
    def name(kernels: _Kernels | _Product, program: str) -> str:
        return f"step {kernels.step.number + 1} {program}"

    def extent_of(own: str, plan: Plan) -> int:
        is_rest = own == REST
        return math.prod(
            n for axis, n in plan.extents.items() if axis == own or (is_rest and axis.startswith(own))
        )

    def tiling(kernels: _Kernels | _Product, plan: Plan) -> Tiling:
        if isinstance(kernels, _Product):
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

    def of(variant: Variant) -> list[_Kernels | _Product]:
        return [each for each in found if variant in each.family.variants]

    return Tiler(
        lambda variant, plan: [tiling(each, plan) for each in of(variant)],
        lambda variant: [name(each, program) for each in of(variant) for program in each.by_program],
    )
