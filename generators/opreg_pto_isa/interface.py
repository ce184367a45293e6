"""The parameters of one step's `Launch`, and how it binds them to ports."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import REST, Group
from opreg_pto_isa.kernels import Kernels
from opreg_pto_isa.spelling import element_type, keeps_its_case, scalar_type, scope
from opreg_pto_isa.subscripts import Subscripts, Window
from opreg_pto_isa.support._parameters import Parameter


class Interface:
    def __init__(self, op: Op, step: StepGraphs, families: Sequence[Kernels]) -> None:
        self.op, self.step, self.names = op, step, scope()
        self.operands = {operand.name: operand for operand in (*op.signature.inputs, *op.signature.outputs)}
        declared = {name: operand.dtype for name, operand in self.operands.items()} | dict(step.temporaries)
        self.tensors = {tensor: declared[tensor] for tensor in step.tensors.values()}
        self.stores = {port for kernels in families for port in kernels.family.graph.stores}
        self.reads_temporaries = any(
            tensor in step.temporaries for port, tensor in step.tensors.items() if port not in self.stores
        )
        self.ports: dict[str, tuple[Group, ...]] = {}  # each with the groups along which it has a stride
        self.scalars: dict[str, str] = {}  # each with its type
        self.subscripts: dict[str, int] = {}  # how many each port has
        self.by_row: set[str] = set()  # the groups that may not run along a tile's rows
        self.windows: set[Window] = set()
        for kernels in families:
            graph = kernels.family.graph
            self.ports |= kernels.programs[0].stages[0].ports
            for node in graph.leaves("scalar"):
                own = scalar_type(node.dtype)
                self.scalars[node.value] = own if self.scalars.get(node.value, own) == own else "double"
            subscripts = Subscripts(op, step, graph)
            self.subscripts |= subscripts.counts
            self.by_row |= subscripts.by_row
            self.windows.update(subscripts.windows)

    @cached_property
    def parameters(self) -> dict[Parameter, str]:
        """Each with its declaration: tensors, scalars, extents and strides. Workspace and stream follow."""
        types = {Parameter("tensor", name): self._tensor_type(name) for name in self.tensors}
        types |= {Parameter("scalar", name): c for name, c in self.scalars.items() if name not in self._sizes}
        types |= {Parameter("extents", group.name): self._dims_type(group) for group in self.step.groups}
        for port in sorted(self.ports, key=[*self.step.tensors, *self.ports].index):
            for group in self.ports[port]:
                if not self._is_own_index(port, group):
                    types[self._strides(port, group)] = self._dims_type(group)
            types |= dict.fromkeys(self._subscript_strides(port), "int64_t")
            if offset := self._offset(port):
                types[offset] = "int64_t"
        return {parameter: f"{c_type} {self._name(parameter)}" for parameter, c_type in types.items()}

    def binding(self) -> Iterator[str]:
        """The statements that lead from the parameters to `walk` and the ports."""
        extents = {group: self._name(Parameter("extents", group.name)) for group in self.step.groups}
        grid = ", ".join(name for group, name in extents.items() if not group.reduced)
        row = [name for group, name in extents.items() if group.reduced]
        yield f"Space space({', '.join([f'{{{grid}}}', *row])});"
        for number, group in enumerate(self.step.groups):
            if group.by_one:
                yield f"space.TakeByOne({number});  // {group.name}"
            elif group.name in self.by_row:
                yield f"space.TakeByRow({number});  // {group.name}"
            for port, subscript, groups in sorted(self.windows):
                if group.name in groups:
                    stride = self.subscript_strides(port)[subscript]
                    yield f"space.TakeInWindows({number}, {stride});  // {group.name}"
        for port in self.ports:
            yield f"const {self.port_type(port)} {self.port(port)} = {self._bound(port)};"
        for scalar, group in self._sizes.items():
            yield f"const {self.scalars[scalar]} {self.scalar(scalar)} = Elements({extents[group]});"
        yield f"const Walk walk = space.Tiled({'kLanes, kLineLanes' if row else 'kLanes'});"

    def type_of(self, dtype: str) -> str:
        return element_type(dtype, self.op)

    def scalar(self, name: str) -> str:
        return self._name(Parameter("scalar", name))

    def port(self, port: str) -> str:
        is_index = port in self.ports and port not in self.step.tensors
        return self.names.of(("port", port), f"{port}_steps" if is_index else f"{port}_gm")

    def port_type(self, port: str) -> str:
        if port not in self.step.tensors:
            return "Strides"
        return f"Port<{self.type_of(self.tensors[self.step.tensors[port]])}>"

    def subscript_strides(self, port: str) -> list[str]:
        return [self._name(parameter) for parameter in self._subscript_strides(port)]

    @cached_property
    def _sizes(self) -> dict[str, Group]:
        """The scalars that are just a group's extent, which a caller should not have to pass twice."""
        single = [group for group in self.step.groups if len(group.axes) == 1]
        sizes = {f"{kind}_{group.axes[0]}": group for group in single for kind in ("size", "count")}
        wanted = self.scalars.keys() - self.op.signature.parameters
        return {name: group for name, group in sizes.items() if name in wanted}

    def _name(self, parameter: Parameter) -> str:
        kind, subject, along = parameter
        if kind == "extents" and keeps_its_case(subject) and subject not in self.op.variants[0].choices:
            return subject
        if kind in ("strides", "subscript_stride"):
            owner = subject if self.op.signature.steps else self.step.tensors.get(subject, subject)
            return self.names.of(parameter, f"{owner}_stride_{along}")
        if kind == "offset" and not self.op.signature.steps:
            return self.names.of(parameter, f"{self.step.tensors[subject]}_stride_part")
        return self.names.of(parameter, f"{subject}_offset" if kind == "offset" else subject)

    def _parts(self, port: str) -> tuple[str, ...]:
        """The ports that share their strides with this one. A segment has its own."""
        if self.op.signature.steps or port not in self.step.tensors:
            return (port,)
        return self.operands[self.step.tensors[port]].ports

    def _offset(self, port: str) -> Parameter | None:
        """For parts, that of the second, which is the stride between them."""
        operand = self.operands.get(self.step.tensors.get(port, ""))
        if operand is None or len(operand.ports) == 1:
            return None
        return Parameter("offset", port if self.op.signature.steps else operand.ports[1])

    def _strides(self, port: str, group: Group) -> Parameter:
        return Parameter("strides", self._parts(port)[0], group.name)

    def _subscript_strides(self, port: str) -> list[Parameter]:
        return [Parameter("subscript_stride", port, str(k)) for k in range(self.subscripts.get(port, 0))]

    def _is_one_run(self, group: Group) -> bool:
        named = {axis for operand in self.operands.values() for axis in operand.axes} - {REST}
        return len(group.axes) == 1 and group.axes[0] in named

    def _is_own_index(self, port: str, group: Group) -> bool:
        return self._is_one_run(group) and port == f"index_{group.axes[0]}" and port not in self.step.tensors

    def _dims_type(self, group: Group) -> str:
        return "int64_t" if self._is_one_run(group) else "Dims"

    def _tensor_type(self, tensor: str) -> str:
        c_type = self.type_of(self.tensors[tensor])
        is_written = any(self.step.tensors[port] == tensor for port in self.stores)
        return f"{c_type} *" if is_written else f"Input<{c_type}>"

    def _bound(self, port: str) -> str:
        steps = []
        for group in self.step.groups:
            if group not in self.ports[port]:
                steps.append("{}")
            elif self._is_own_index(port, group):
                steps.append("1")
            else:
                steps.append(self._name(self._strides(port, group)))
        strides = f"{{{', '.join(steps)}}}"
        if port not in self.step.tensors:
            return f"space.Index({strides})"
        arguments = [self._name(Parameter("tensor", self.step.tensors[port])), strides]
        times = 1 if self.op.signature.steps else self._parts(port).index(port)
        if times and (offset := self._offset(port)):
            arguments.append(self._name(offset) if times == 1 else f"{times} * {self._name(offset)}")
        return f"space.Bind({', '.join(arguments)})"
