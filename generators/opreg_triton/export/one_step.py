"""The exported function of an op of one step: the views that its kernel needs, and the launch."""

from collections.abc import Mapping, Sequence

from opreg.dtypes import HALVES, numpy_dtype
from opreg.emit.infix import indented
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST, Operand
from opreg.runtime.dispatch.arguments import default_of
from opreg_triton.export.brevity import TRIPS
from opreg_triton.export.function import Function
from opreg_triton.export.kernels import ExportWalker
from opreg_triton.export.layout import Layout
from opreg_triton.export.merging import renamed
from opreg_triton.lines import words_in
from opreg_triton.walker import Kernel


class OneStepFunction(Function):
    def __init__(self, op: Op, variants: Sequence[Variant], layout: Layout) -> None:
        super().__init__(op, variants)
        self.layout = layout
        self.extents: list[str] = []  # of the kernel's axes, in the function's names
        if layout.is_chosen:
            self._move_chosen_axes()
        else:
            self._find_extents()
        self.copies_first = not layout.is_chosen and "_two_runs" not in words_in(self.before)
        # Several inputs without strides are made dense together.
        are_several = sum(not self._may_be_none(operand) for operand in op.signature.inputs) > 2
        is_strided = any(map(layout.strided, op.signature.inputs))
        self._is_all_dense = not layout.has_strides or (
            are_several and not is_strided and bool(op.signature.reduced)
        )
        updated = {output.updates for output in op.signature.outputs}  # which are row-major by now
        views = {o.name: self._view(o) for o in op.signature.inputs if o.name not in updated}
        if op.signature.reduced and "_repeating_view" in words_in([*views.values()]):  # it does for any input
            views = dict(zip(views, renamed([*views.values()], {"_view": "_repeating_view"}), strict=True))
        self.rebind(views)

    def launch(
        self,
        kernels: Mapping[str, tuple[Kernel, ExportWalker]],
        tile: int,
        narrowest: int,
        widest: int,
        on_ascend: bool,
        options: Mapping[str, str],
    ) -> list[str]:
        def lines_for(kernel: Kernel, walker: ExportWalker, name: str) -> list[str]:
            extents, lines = self.extents[: len(walker.axes)], []
            blocks = {"BLOCK_N": str(tile)}
            if len(extents) > 1:
                rows = f"{tile} // {self.block_n}" + (" or 1" if widest > tile else "")
                blocks = {"BLOCK_M": self.block_m, "BLOCK_N": self.block_n}
                columns = self.block(extents[-1], narrowest, widest)
                if on_ascend and widest > tile and "streamed" in kernels:  # which keeps its second buffer
                    columns += f" if {extents[-1]} <= {widest} else {tile}"
                lines = [f"{self.block_n} = {columns}"]
                if not (on_ascend and walker.takes_trips):  # that kernel works it out
                    lines.append(f"{self.block_m} = {rows}")
            if walker.takes_trips:
                lines.append(f"{self.trips} = triton.cdiv({extents[-1]}, {self.block_n})")
            counts = list(extents)
            for k, block in zip(range(len(extents))[::-1], reversed(blocks.values()), strict=False):
                counts[k] = f"triton.cdiv({extents[k]}, {block})"
            grid = "VECTOR_CORES" if on_ascend else " * ".join(counts[: len(counts) - walker.reduces])
            values = {**self._arguments(walker), **dict(zip(walker.extents, extents, strict=True)), **blocks}
            values[TRIPS] = self.trips
            return [
                *lines,
                *self.launching(name, grid, kernel, walker.stage.graph, values, options, on_ascend),
            ]

        (first, walker), *others = kernels.values()
        if not others or walker.takes_trips:
            return lines_for(first, walker, first.name)
        if "short" in kernels:
            short = lines_for(*others[0], others[0][0].name)
            return [
                f"if {self.extents[-1]} == 1:",
                *indented(short),
                "else:",
                *indented(lines_for(first, walker, first.name)),
            ]
        choice = f"{self.kernel} = {first.name} if {self.extents[-1]} <= {widest} else {others[0][0].name}"
        return [choice, *lines_for(first, walker, self.kernel)]

    def _find_extents(self) -> None:
        checks, axes = self.checks, self.layout.axes
        if len(axes) > 1 and axes[0].covers == axes[1].covers:
            self.extents = [checks.names.fresh(axis.extent) for axis in axes[:2]]
            given = [o.name for o in self.signature.inputs if o.shape[:1] and o.shape[0].is_rest]
            given = [o.name for o in self.signature.inputs if o.name in given and not self._may_be_none(o)]
            self.before.append(f"{', '.join(self.extents)} = _two_runs({', '.join([checks.rest, *given])})")
        for axis in axes[len(self.extents) :]:
            factors = [
                f"{checks.rest}.numel()" if name == REST else checks.extents[name] for name in axis.covers
            ]
            if len(factors) == 1 and REST not in axis.covers:
                self.extents.append(factors[0])
            else:
                self.extents.append(checks.names.fresh(axis.extent))
                self.before.append(f"{self.extents[-1]} = {' * '.join(factors) or 1}")

    def _move_chosen_axes(self) -> None:
        """An output with all the axes is written in the moved order, and then moved back."""
        checks = self.checks
        dims, last = checks.chosen[self.signature.reduced or ""], checks.names.fresh("last")
        moved = checks.names.fresh("moved")
        self.extents = [checks.names.fresh(axis.extent) for axis in self.layout.axes]
        spanning = [operand.name for operand in self.signature.inputs if operand.axes]
        self.before += [
            f"{last} = tuple(range(len({checks.rest}) - len({dims}), len({checks.rest})))",
            *(f"{name} = {name}.movedim({dims}, {last})" for name in spanning),
            f"{moved} = {spanning[0]}.shape",
            f"{self.extents[0]} = {moved}[: len({moved}) - len({dims})].numel()",
            f"{self.extents[1]} = {moved}[len({moved}) - len({dims}) :].numel()",
        ]
        for output in self.signature.outputs:
            if not output.reduced:
                self.after.append(
                    f"{output.name} = {output.name}.view({moved}).movedim({last}, {dims}).contiguous()"
                )

    def _may_be_none(self, operand: Operand) -> bool:
        return operand.default is not None and not (operand.bare and len(self.signature.inputs) > 1)

    def _view(self, operand: Operand) -> str:
        layout, name = self.layout, operand.name
        entries, strided = layout.entries(operand), layout.strided(operand)
        shape = ", ".join(
            [*(self.extents[k] for k in strided), layout.product(entries[len(strided) :], self.extents)]
        )
        repeats = strided and len(self.signature.inputs) > 1 and any(dim.broadcasts for dim in operand.shape)
        view = f"{'_repeating_view' if repeats else '_view'}({name}, {shape})"
        if self._is_all_dense:
            view = f"_dense({name})"
        if not self._may_be_none(operand):
            return view
        dtypes = {variant.tensors[name] for variant in self.variants}
        # A number is computed with in float32, so it keeps a half type only if that holds it.
        defaults = {dtype: default_of(operand, dtype) for dtype in dtypes.intersection(HALVES)}
        is_held = all(float(numpy_dtype(dtype).type(value)) == value for dtype, value in defaults.items())
        dtype, device = self.checks.dtype(operand) if is_held else "torch.float32", self.checks.device
        filled = f"torch.full(({shape},), {self.checks.default(operand)}, dtype={dtype}, device={device})"
        return f"{filled} if {name} is None else {view}"

    def _arguments(self, walker: ExportWalker) -> dict[str, str]:
        values = {name: self.scalar(node) for name, node in walker.scalars.items()}
        for operand in (*self.signature.inputs, *self.signature.outputs):
            values[f"{operand.name}_ptr"] = operand.name
            for position, k in enumerate(walker.layout.strided(operand)):
                values[walker.layout.strides(operand)[k]] = f"{operand.name}.stride({position})"
        words = {word_constant(attribute): attribute for attribute in self.variants[0].words}
        return words | values | self.dtype_constants(walker.family)


def word_constant(attribute: str) -> str:
    """The kernel's parameter for an attribute that chooses among words."""
    return attribute.upper()
