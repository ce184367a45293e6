"""The rest of an exported function, after its checks: reshape the tensors, and launch the kernels."""

from collections.abc import Sequence
from itertools import takewhile

from opreg.emit.infix import indented
from opreg.emit.torch_checks import Checks
from opreg.op import Op
from opreg.runtime.dispatch import REST, Operand, is_parts
from opreg.schedule import identity
from opreg_pypto.kernels import Kernel, Programs
from opreg_pypto.spelling import number
from opreg_pypto.support._forms import ALIGNMENT, fit
from opreg_pypto.walker import EXTENTS

_PARTS = "parts of a tensor"  # stands for them in a list of axes


def function_body(op: Op, programs: Sequence[Programs], checks: Checks) -> list[str]:
    outputs = [output.name for output in op.signature.outputs]
    returning = f"return {', '.join(outputs)}"
    lines = [f"if {' + '.join(f'{name}.numel()' for name in outputs)} == 0:", f"    {returning}", ""]
    calls = [_Call(op, each, checks) for each in programs]
    side_by_side = zip(*(call.preparation for call in calls), strict=False)
    shared = [lines[0] for lines in takewhile(lambda lines: len(set(lines)) == 1, side_by_side)]
    launches = []
    for position, call in enumerate(calls):
        own = [*call.preparation[len(shared) :], *call.launch()]
        if len(calls) > 1:
            heads = {0: f"if {call.condition()}:", len(calls) - 1: "else:"}
            own = [heads.get(position, f"elif {call.condition()}:"), *indented(own)]
        launches += own
    lines += [*shared, f"with _launching_on({checks.device}):", *indented(launches)]
    return [*lines, *calls[0].restoring, returning]


class _Call:
    """The statements for one family. A kernel takes contiguous tensors, with the reduced axes in one."""

    def __init__(self, op: Op, programs: Programs, checks: Checks) -> None:
        self.op, self.programs, self.checks, self.layout = op, programs, checks, programs.layout
        groups = {group.name: group.axes for group in op.signature.groups}
        self.axes = [[axis for name in names for axis in groups[name]] for names in self.layout.groups]
        self.preparation: list[str] = []
        self.restoring: list[str] = []  # puts outputs back into their declared order of axes
        self.extents = dict(checks.extents)
        self._count_elements()
        self.arguments = {name: self._argument(name) for name in self.layout.spans}
        self._choose_tiles()

    def condition(self) -> str:
        """Holds for this family's dtypes."""
        variables = [name for name, dtype in self.checks.dtypes.items() if not dtype.startswith("torch.")]
        rows = [[f"torch.{v.dtypes[name]}" for name in variables] for v in self.programs.family.variants]
        found = f"({', '.join(self.checks.dtypes[name] for name in variables)})"
        spelt = [f"({', '.join(row)})" if len(row) > 1 else row[0] for row in rows]
        found = found if len(variables) > 1 else found[1:-1]
        return f"{found} == {spelt[0]}" if len(spelt) == 1 else f"{found} in [{', '.join(spelt)}]"

    def launch(self) -> list[str]:
        programs, reduced = self.programs, self.layout.reduced
        if reduced is None or not (programs.split or programs.combine):
            return [self._launching(programs.held)]
        length, step = self._product(self.axes[reduced]), f"{self._variable('view')}[{reduced}]"
        shares = self._variable("n_shares")
        lines = [f"{shares} = forms.cdiv({length}{' or 1' if programs.combine else ''}, {step})"]
        for temporary in programs.temporaries:
            shape = [shares if k == reduced else self._product(axes) for k, axes in enumerate(self.axes)]
            reduction = temporary.reduction
            start = number(identity(reduction), reduction.dtype)
            lines.append(f"{self.arguments[temporary.port]} = {self._full(shape, start, reduction.dtype)}")
        stages = [self._launching(kernel) for kernel in programs.split]
        if programs.combine:
            stages = [f"if {length} > 0:", *indented(stages)] if stages else []
            stages.append(self._launching(programs.combine))
        is_held = f"0 < {length} <= {step}" if programs.combine else f"{length} <= {step}"
        return [f"if {is_held}:", f"    {self._launching(programs.held)}", "else:", *indented(lines + stages)]

    def _launching(self, kernel: Kernel) -> str:
        arguments = [*map(self.arguments.__getitem__, kernel.tensors), *map(self._variable, ("view", "tile"))]
        if any(kernel.tensors[0] == temporary.port for temporary in self.programs.temporaries):
            arguments.append(f"forms.view_of_shares({self._variable('n_shares')})")
        return f"{kernel.name}({', '.join(arguments)})"

    def _count_elements(self) -> None:
        checks, reduced = self.checks, self.op.signature.reduced or ""
        count = f"math.prod({checks.rest})"
        if reduced in checks.chosen:
            dims = checks.chosen[reduced]
            self._let("last", f"tuple(range(-len({dims}), 0))")
            self.extents[reduced] = self._let("length", checks.size(reduced))
            count = f"math.prod([_n for _k, _n in enumerate({checks.rest}) if _k not in {dims}])"
        if any(REST in axes for axes in self.axes):
            group = next(group for group in self.op.signature.groups if REST in group.axes)
            self.extents[REST] = self._let(f"n_{group.name}" if group.axes == (REST,) else "n_batch", count)

    def _argument(self, name: str) -> str:
        """The variable that holds a kernel's tensor."""
        checks, signature = self.checks, self.op.signature
        order = [self._order(name, axis) for axis in range(len(self.axes))]
        operand = next((o for o in (*signature.inputs, *signature.outputs) if o.name == name), None)
        if operand:
            self.extents[_PARTS] = str(len(operand.ports))
        shape = [self._product(axes) for axes in order]
        wanted = [axis for axes in order for axis in axes]
        scalars = {node.value: node.dtype for node in self.programs.family.graph.leaves("scalar")}
        if operand in signature.outputs:
            return self._output(operand, wanted, shape)
        if operand:
            value, own = name, self._own_axes(operand)
            if operand.default is not None and not (operand.bare and len(signature.inputs) > 1):
                filled = f"{checks.shape(operand.shape)}, {checks.default(operand)}"
                filled = f"torch.full({filled}, dtype={checks.dtype(operand)}, device={checks.device})"
                self.preparation.append(f"{name} = {filled} if {name} is None else {name}")
        elif name in scalars:
            return self._let(f"{name}_tensor", self._full(shape, checks.scalar(name), scalars[name]))
        elif name == EXTENTS:
            return self._let("row_tensor", self._full(shape, "0", "int8"))
        elif any(name == temporary.port for temporary in self.programs.temporaries):
            return self._variable(name)
        else:
            value, own = self._index(name.removeprefix("index_"))
        if REST in own and signature.reduced in checks.chosen:
            value = f"{value}.movedim({checks.chosen[signature.reduced]}, {self._variable('last')})"
        present = [axis for axis in wanted if axis in own]
        if present != own:
            value = f"{value}.reshape({self._listed(own)}).permute({self._listed_places(present, own)})"
        if present != wanted:
            ones = ", ".join(self.extents[axis] if axis in own else "1" for axis in wanted)
            value = f"{value}.reshape({ones}).expand({self._listed(wanted)})"
        return self._let(f"{name}_tensor", f"{value}.reshape({', '.join(shape)}).contiguous()")

    def _output(self, output: Operand, wanted: Sequence[str], shape: Sequence[str]) -> str:
        name, own, reduced = output.name, self._own_axes(output), self.op.signature.reduced
        if reduced in self.checks.chosen and not output.reduced:
            dims, last = self.checks.chosen[reduced], self._variable("last")
            moved = f"{name}.view({name}.movedim({dims}, {last}).shape)"
            self.restoring.append(f"{name} = {moved}.movedim({last}, {dims}).contiguous()")
        elif own != wanted:
            permuted = f"{name}.view({self._listed(wanted)}).permute({self._listed_places(own, wanted)})"
            self.restoring.append(f"{name} = {permuted}.contiguous().view({name}.shape)")
        return self._let(f"{name}_tensor", f"{name}.view({', '.join(shape)})")

    def _index(self, axis: str) -> tuple[str, list[str]]:
        """A tensor of indices, and its axes."""
        checks, reduced = self.checks, self.op.signature.reduced
        size = self.extents.get(axis) or checks.size(axis)
        indices = f"torch.arange({size}, dtype=torch.int32, device={checks.device})"
        if axis in self.extents:
            return indices, [axis]
        shape = f"[_n if _k in {checks.chosen[axis]} else 1 for _k, _n in enumerate({checks.rest})]"
        own = [REST, reduced] if reduced in checks.chosen else [REST]
        return f"{indices}.reshape({shape}).expand({checks.rest})", own

    def _order(self, name: str, position: int) -> list[str]:
        """The spec's axes that lie in one axis of a kernel's tensor."""
        axes = self.axes[position] if position in self.layout.spans[name] else []
        return [_PARTS, *axes] if self.layout.parts.get(name) == position else axes

    def _own_axes(self, operand: Operand) -> list[str]:
        factors = [factor for dim in operand.shape for factor in dim.factors if factor != 1]
        axes = [_PARTS if is_parts(factor) else str(factor) for factor in factors]
        reduced = self.op.signature.reduced
        if operand.reduced:
            return [axis for axis in axes if axis != reduced]
        return [*axes, reduced] if reduced in self.checks.chosen else axes

    def _choose_tiles(self) -> None:
        layout, tiling = self.layout, self.programs.tiling
        view, tile, reduced = self._variable("view"), self._variable("tile"), layout.reduced
        extents = [self._product(axes) for axes in (self.axes[:-1] if layout.is_interleaved else self.axes)]
        is_held = reduced is not None and not self.programs.split
        if tiling.tile:
            form = fit([1 if extent == "1" else 2 for extent in extents], None, tiling)
            self.preparation.append(f"{view}, {tile} = {form.view}, {form.tile}")
            if reduced is not None:
                along = f"forms.view_along_row({extents[reduced]}, {view}[{reduced}], held={is_held})"
                self.preparation.append(f"{view}[{reduced}] = {along}")
        else:
            arguments = f"[{', '.join(extents)}], reduced={reduced}"
            interleaved = ", interleaved=True" if layout.is_interleaved else ""
            self._let("tile", f"forms.tile_for({arguments}, elements={tiling.elements}{interleaved})")
            self._let("view", f"forms.view_for({arguments}, tile={tile}{', held=True' if is_held else ''})")
        if layout.is_interleaved:
            self.preparation.append(f"{view}, {tile} = [*{view}, 1], [*{tile}, {ALIGNMENT}]")

    def _full(self, shape: Sequence[str], value: str, dtype: str) -> str:
        return f"torch.full([{', '.join(shape)}], {value}, dtype=torch.{dtype}, device={self.checks.device})"

    def _let(self, wanted: str, value: str) -> str:
        self.preparation.append(f"{self._variable(wanted)} = {value}")
        return self._variable(wanted)

    def _variable(self, wanted: str) -> str:
        return self.checks.names.of(wanted, wanted)

    def _product(self, axes: Sequence[str]) -> str:
        return " * ".join(self.extents[axis] for axis in axes) or "1"

    def _listed(self, axes: Sequence[str]) -> str:
        return ", ".join(self.extents[axis] for axis in axes)

    @staticmethod
    def _listed_places(axes: Sequence[str], among: Sequence[str]) -> str:
        return ", ".join(str(among.index(axis)) for axis in axes)
