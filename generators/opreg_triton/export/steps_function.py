"""The exported function of an op that has steps. It makes each input dense, and launches them in turn."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opreg.board import Chip
from opreg.emit.families import Family
from opreg.emit.lining import declared_place
from opreg.ir import Node
from opreg.op import Op, StepGraphs, Variant
from opreg.runtime.dispatch import REST, Dim, Operand
from opreg_triton.export.brevity import TRIPS
from opreg_triton.export.function import (
    Function,
    distinct,
)
from opreg_triton.export.products import ProductWalker, may_stay_none
from opreg_triton.export.segments import Copy
from opreg_triton.export.step_kernels import BLOCKS, StepWalker
from opreg_triton.lines import words_in
from opreg_triton.support._cube_axes import HAS_TERMS
from opreg_triton.walker import Kernel


class StepKernels(NamedTuple):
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


class StepProduct(NamedTuple):
    """The kernel of one family of a step that has a `dot`."""

    step: StepGraphs
    family: Family
    walker: ProductWalker
    by_program: Mapping[str, Kernel]


class StepsFunction(Function):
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

    def launch(self, kernels: StepKernels | StepProduct, chip: Chip | None) -> list[str]:
        if isinstance(kernels, StepProduct):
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
        name, options = self.kernel if others else first.name, self.options(chip)
        graph = kernels.family.graph
        return [*lines, *self.launching(name, grid, first, graph, values, options, bool(chip))]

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

    def _multiply(self, product: StepProduct, chip: Chip | None) -> list[str]:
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
        programs, options = "VECTOR_CORES // 2" if chip else n_tiles, {**self.options(chip), **on_gpu}
        launch = self.launching(
            kernel.name, programs, kernel, product.family.graph, values, options, bool(chip)
        )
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

    def _variable(self, kernels: StepKernels | StepProduct, tensor: str) -> str:
        return self.checks.names.of(tensor, tensor) if tensor in kernels.step.temporaries else tensor

    def _argument(self, kernels: StepKernels | StepProduct, tensor: str) -> str:
        is_input = any(operand.name == tensor for operand in self.signature.inputs)
        return (
            f"_dense({tensor})" if is_input and tensor in self._reshaped else self._variable(kernels, tensor)
        )

    def _allocating(self, kernels: StepKernels | StepProduct) -> list[str]:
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
