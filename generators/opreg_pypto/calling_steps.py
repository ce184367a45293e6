"""The same for an op with steps: each port is cut out of its tensor, and temporaries lie between steps."""

from collections.abc import Sequence

from opreg.emit.infix import indented
from opreg.emit.lining import declared_place
from opreg.emit.torch_checks import Checks
from opreg.errors import Unsupported
from opreg.op import Op
from opreg.runtime.dispatch import REST, Operand, is_parts
from opreg.runtime.dispatch.signature import Window
from opreg_pypto.calling import Call, filling
from opreg_pypto.kernels import Programs
from opreg_pypto.support._layouts import POSITIONS


def steps_body(op: Op, programs: Sequence[Programs], checks: Checks) -> list[str]:
    if checks.chosen:
        raise Unsupported("the PyPTO export has no attribute that chooses axes in an op with steps")
    lines = []
    for each in programs:
        call, variants = StepCall(op, each, checks), each.family.variants
        earlier = [step for step in op.steps[: each.step] if variants[0] in step.graphs]
        own = [*call.allocations({name for step in earlier for name in step.temporaries}), *call.guarded()]
        if set(variants) != set(checks.variants):
            own = [f"if {call.condition()}:", *indented(own)]
        lines += [f"# Step {each.step + 1}", *own] if len(op.steps) > 1 else own
    head = [line for operand in op.signature.inputs for line in filling(op, checks, operand)]
    if any(REST in operand.axes for operand in op.signature.inputs):
        head.append(f"{checks.names.of('n_batch', 'n_batch')} = math.prod({checks.rest})")
    return [*head, f"with _launching_on({checks.device}):", *indented(lines)]


class StepCall(Call):
    def __init__(self, op: Op, programs: Programs, checks: Checks) -> None:
        self.step, self.graphs = op.signature.steps[programs.step], op.steps[programs.step]
        self.signature = op.signature.with_words(programs.family.variants[0].words)
        self.accesses = {access.port: access for access in (*self.step.reads, *self.step.writes)}
        super().__init__(op, programs, checks)

    def allocations(self, existing: set[str]) -> list[str]:
        lines = []
        for name, dtype, axes in self.step.temporaries:
            if name not in existing:
                arguments = f"[{self.listed(axes)}], dtype=torch.{dtype}, device={self.checks.device}"
                lines.append(f"{self.variable(name)} = torch.empty({arguments})")
        return lines

    def guarded(self) -> list[str]:
        """PyPTO takes no empty tensor."""
        grid = [axis for group in self.step.groups if not group.reduced for axis in group.axes]
        if not (self.programs.empty or self.programs.combine):  # then an empty row leaves no result
            grid += [axis for group in self.step.groups if group.reduced for axis in group.axes]
        written = [axis for access in self.step.writes for axis in access.subscripts]
        lines = [*self.preparation, *self.launch(), *self.restoring]
        if not (axes := list(dict.fromkeys([*grid, *written]))):
            return lines
        return [f"if {self.product(axes)} > 0:", *indented(lines)]

    def count_elements(self) -> None:
        self.extents[REST] = self.variable("n_batch")
        self.extents |= {twin: self.extents[axis] for a in self.step.reads for axis, twin in a.renamed}

    def argument(self, name: str) -> str:
        layout, programs = self.layout, self.programs
        port = layout.ports.get(name, name)
        order = [self._rows(name) if axes is None else self._spec_axes(axes) for axes in layout.dims(name)]
        shape, wanted = [self.product(axes) for axes in order], [axis for axes in order for axis in axes]
        if port in self.graphs.tensors:
            return self._port(name, port, wanted, shape)
        for owner, table in layout.tables.items():
            rows = self._rows(owner)
            if name in table.subscripts:
                inner = rows[rows.index(table.subscripts[name]) + 1 :]
                return self.let(f"{name}_tensor", self.full(shape, self.product(inner), "int32"))
            if name == table.start:
                # In a shift a loop walks the subscripted axis too, but must not move the start.
                start = self._counting(rows, wanted, shape, fixed=[*table.subscripts.values()])
                return self.let(f"{name}_tensor", start)
        if name in programs.scalars:
            return self.let(
                f"{name}_tensor", self.full(shape, self.checks.scalar(port), programs.scalars[name])
            )
        if port == POSITIONS:
            return self.let("positions_tensor", self._counting(wanted, wanted, shape))
        if port in self.accesses:
            access = self.accesses[port]
            axis = access.source.removeprefix("index_")
            counted = [
                dict(access.renamed).get(a, a) for a in dict(self.signature.products).get(axis, [axis])
            ]
            return self.let(f"{name}_tensor", self._counting(counted, wanted, shape))
        if name not in programs.temporaries:
            return self.let(f"{name}_tensor", self.full(shape, "0", "int8"))  # only its shape is read
        return self.temporary(name, shape)

    def _port(self, name: str, port: str, wanted: Sequence[str], shape: Sequence[str]) -> str:
        access, own = self.accesses[port], list(self.graphs.declared_axes[port])
        source, is_table = self._source(access.source), name in self.layout.tables
        owner = self.graphs.tensors[port]
        updated = {each for o in self.signature.outputs if o.updates for each in (o.name, o.updates)}
        if is_table and owner in updated and (own != wanted or source != owner):
            raise Unsupported(f"the PyPTO export would have to copy `{owner}`; `gen` may not")
        variable = self.let(f"{name}_tensor", self.arranged(source, own, wanted, shape))
        if access in self.step.writes:
            values = f"{variable}.view([{self.listed(wanted)}])"
            if own != wanted:
                values += f".permute({self.listed_places(own, wanted)})"
            self.restoring.append(f"tensors.write_back({values}, {source})")
        elif is_table:
            self.preparation.append(f"{variable} = tensors.with_a_row({variable})")
        return variable

    def _source(self, source: str) -> str:
        """A view of what one port has of its tensor."""
        for operand in self.signature.operands:
            for window in operand.windows:
                if window.port == source:
                    return self._window(operand, window)
        return self.variable(source)

    def _window(self, operand: Operand, window: Window) -> str:
        value = operand.name
        for position, dim in enumerate(operand.shape):
            if dim.at and operand in self.signature.outputs:
                value += f".movedim({dim.at}, {declared_place(operand.shape, position)})"
        for position, (dim, own) in enumerate(zip(operand.shape, window.shape, strict=True)):
            place = declared_place(operand.shape, position)
            if dim.segments:
                start = " + ".join(self._factors(each.factors) for each in dim.segments[: window.segment])
                value += f".narrow({place}, {start or 0}, {self._factors(own.factors)})"
        for position, dim in enumerate(window.shape):
            for k, factor in enumerate(dim.factors):
                if is_parts(factor) and factor != 1:
                    place = declared_place(window.shape, position)
                    sizes = (
                        f"{self._factors(dim.factors[:k])}, {factor}, {self._factors(dim.factors[k + 1 :])}"
                    )
                    middle = place + 1 if place >= 0 else place - 1
                    value += f".unflatten({place}, [{sizes}]).select({middle}, {window.part})"
        return value

    def _factors(self, factors: Sequence[str | int]) -> str:
        return " * ".join(self.extents.get(str(factor), str(factor)) for factor in factors) or "1"

    def _spec_axes(self, axes: Sequence[int]) -> list[str]:
        return [axis for k in axes for axis in self.axes[k]]

    def _rows(self, name: str) -> list[str]:
        """The axes that count a table's rows, in the order in which its tensor has them."""
        table = self.layout.tables[name]
        declared = self.graphs.declared_axes[self.layout.ports.get(name, name)]
        return [
            axis for axis in declared if axis in (*table.subscripts.values(), *self._spec_axes(table.folded))
        ]

    def _counting(
        self, counted: Sequence[str], wanted: Sequence[str], shape: Sequence[str], fixed: Sequence[str] = ()
    ) -> str:
        """The row-major position among the axes `counted`. Those `fixed`, or not `wanted`, are at 0."""
        terms = []
        for axis in wanted:
            sizes = ", ".join(self.extents[axis] if each == axis else "1" for each in wanted)
            steps = f"torch.arange({self.extents[axis]}, dtype=torch.int32, device={self.checks.device})"
            stride = " * 0"
            if axis in counted and axis not in fixed:
                inner = counted[counted.index(axis) + 1 :]
                stride = f" * {self.product(inner)}" if inner else ""
            terms.append(f"{steps}.view({sizes}){stride}" if len(wanted) > 1 else steps + stride)
        return f"({' + '.join(terms)}).view({', '.join(shape)})"
