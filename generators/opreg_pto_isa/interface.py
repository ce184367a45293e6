"""The parameters of a `Launch`, and how it binds them to its steps' ports."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from opreg.op import Op
from opreg.runtime.dispatch import REST, Group
from opreg_pto_isa.spelling import element_type, keeps_its_case, scalar_type, scope
from opreg_pto_isa.step_code import StepCode
from opreg_pto_isa.support._parameters import Parameter


class Interface:
    def __init__(self, op: Op, steps: Sequence[StepCode]) -> None:
        self.op, self.steps, self.names = op, steps, scope()
        self.operands = {operand.name: operand for operand in op.signature.operands}
        owners = {port: tensor for step in steps for port, tensor in step.step.tensors.items()}
        # As in the spec, with the temporaries between its inputs and its outputs.
        outputs = [output.name for output in op.signature.outputs]
        order = [*op.spec.inputs, *(name for name in owners.values() if name not in self.operands), *outputs]
        self._owners = dict(sorted(owners.items(), key=lambda item: order.index(item[1])))
        dtypes = {tensor: dtype for step in steps for tensor, dtype in step.tensors.items()}
        self.tensors = {tensor: dtypes[tensor] for tensor in self._owners.values()}
        self._accesses = {port: access for step in steps for port, access in step.step.accesses.items()}
        self._declared = {port: axes for step in steps for port, axes in step.step.declared_axes.items()}
        self._groups = {group.name: group for step in steps for group in step.step.groups}
        self._subscripts = {port: count for step in steps for port, count in step.subscripts.items()}
        self.scalars: dict[str, str] = {}  # each with its type
        for kernels in (kernels for step in steps for kernels in step.families):
            for node in kernels.family.graph.leaves("scalar"):
                own = scalar_type(node.dtype)
                is_alike = self.scalars.get(node.value, own) == own
                self.scalars[node.value] = own if is_alike else self._type_for_all(node.value)

    @cached_property
    def parameters(self) -> dict[Parameter, str]:
        """Each with its declaration: tensors, scalars, extents and strides. Workspace and stream follow."""
        types = {Parameter("tensor", name): self._tensor_type(name) for name in self.tensors}
        types |= {Parameter("scalar", name): c for name, c in self.scalars.items() if name not in self._sizes}
        types |= {Parameter("extents", name): self._dims_type(group) for name, group in self._groups.items()}
        ports = [port for step in self.steps for port in step.ports]
        for port in sorted(set(ports), key=[*self._owners, *ports].index):
            groups = [group for step in self.steps for group in step.ports.get(port, ())]
            groups = [group for group in groups if not self._is_own_index(port, group)]
            strides = {self._strides(port, group): self._dims_type(group) for group in groups}
            strides |= dict.fromkeys(self._subscript_strides(port), "int64_t")
            types |= {parameter: strides[parameter] for parameter in sorted(strides, key=self._position)}
            if offset := self._offset(port):
                types[offset] = "int64_t"
        return {parameter: f"{c_type} {self._name(parameter)}" for parameter, c_type in types.items()}

    def binding(self, step: StepCode, space: str) -> Iterator[str]:
        """The statements that lead from the parameters to a step's `Space` and its ports."""
        extents = {group: self._name(Parameter("extents", group.name)) for group in step.step.groups}
        grid = ", ".join(name for group, name in extents.items() if not group.reduced)
        row = [name for group, name in extents.items() if group.reduced]
        yield f"Space {space}({', '.join([f'{{{grid}}}', *row])});"
        for number, group in enumerate(step.step.groups):
            if group.by_one:
                yield f"{space}.TakeByOne({number});  // {group.name}"
            elif group.name in step.by_row:
                yield f"{space}.TakeByRow({number});  // {group.name}"
            for port, subscript, groups in sorted(step.windows):
                if group.name in groups:
                    stride = self.subscript_strides(port)[subscript]
                    yield f"{space}.TakeInWindows({number}, {stride});  // {group.name}"
        for port in step.ports:
            yield f"const {step.port_type(port)} {self.port(step, port)} = {space}.{self._bound(step, port)};"
        if step is self.steps[0]:
            for scalar, group in self._sizes.items():
                extent = self._name(Parameter("extents", group.name))
                yield f"const {self.scalars[scalar]} {self.scalar(scalar)} = Elements({extent});"

    def scalar(self, name: str) -> str:
        return self._name(Parameter("scalar", name))

    def port(self, step: StepCode, port: str) -> str:
        name = f"{port}_steps" if port in step.ports and port not in self._owners else f"{port}_gm"
        return self.names.of((step, port), f"{name}_{step.step.number + 1}" if self.steps[1:] else name)

    def subscript_strides(self, port: str) -> list[str]:
        return [self._name(parameter) for parameter in self._subscript_strides(port)]

    @cached_property
    def _sizes(self) -> dict[str, Group]:
        """The scalars that are just a group's extent, which a caller should not have to pass twice."""
        single = [group for group in self._groups.values() if len(group.axes) == 1]
        sizes = {f"{kind}_{group.axes[0]}": group for group in single for kind in ("size", "count")}
        wanted = self.scalars.keys() - self.op.signature.parameters
        return {name: group for name, group in sizes.items() if name in wanted}

    def _type_for_all(self, scalar: str) -> str:
        """Of a scalar that families take in different types. No one type holds both a float and an int64."""
        for attribute in self.op.signature.attrs:
            if attribute.name == scalar and attribute.type in self.op.variants[0].dtypes:
                return f"typename Input<{element_type(attribute.type, self.op)}>::Number"
        return "int64_t"

    def _name(self, parameter: Parameter) -> str:
        kind, subject, along = parameter
        if kind == "extents" and keeps_its_case(subject) and subject not in self.op.variants[0].choices:
            return subject
        if kind in ("strides", "subscript_stride"):
            owner = self._owners.get(subject, subject)
            if self.op.signature.steps and [*self._owners.values()].count(owner) > 1:
                owner = subject
            axis = along if kind == "strides" else self._axis_of(parameter)
            return self.names.of(parameter, f"{owner}_stride_{axis}")
        if kind == "offset" and not self.op.signature.steps:
            return self.names.of(parameter, f"{self._owners[subject]}_stride_part")
        return self.names.of(parameter, f"{subject}_offset" if kind == "offset" else subject)

    def _axis_of(self, stride: Parameter) -> str:
        """For a group, its first."""
        if stride.kind == "strides":
            return next(iter(self._groups[stride.along].axes), "")
        return self._accesses[stride.subject].subscripts[int(stride.along)]

    def _position(self, stride: Parameter) -> int:
        """That of its axis in the tensor's declared shape."""
        declared, axis = self._declared.get(stride.subject, ()), self._axis_of(stride)
        return declared.index(axis) if axis in declared else len(declared)

    def _parts(self, port: str) -> tuple[str, ...]:
        """The ports that share their strides with this one. A segment has its own."""
        if self.op.signature.steps or port not in self._owners:
            return (port,)
        return self.operands[self._owners[port]].ports

    def _offset(self, port: str) -> Parameter | None:
        """For parts, that of the second, which is the stride between them."""
        operand = self.operands.get(self._owners.get(port, ""))
        if operand is None or len(operand.ports) == 1:
            return None
        return Parameter("offset", port if self.op.signature.steps else operand.ports[1])

    def _strides(self, port: str, group: Group) -> Parameter:
        return Parameter("strides", self._parts(port)[0], group.name)

    def _subscript_strides(self, port: str) -> list[Parameter]:
        return [Parameter("subscript_stride", port, str(k)) for k in range(self._subscripts.get(port, 0))]

    def _is_one_run(self, group: Group) -> bool:
        named = {axis for operand in self.operands.values() for axis in operand.axes} - {REST}
        return len(group.axes) == 1 and group.axes[0] in named

    def _is_own_index(self, port: str, group: Group) -> bool:
        return self._is_one_run(group) and port == f"index_{group.axes[0]}" and port not in self._owners

    def _dims_type(self, group: Group) -> str:
        return "int64_t" if self._is_one_run(group) else "Dims"

    def _tensor_type(self, tensor: str) -> str:
        c_type = element_type(self.tensors[tensor], self.op)
        is_written = any(self._owners[port] == tensor for step in self.steps for port in step.stores)
        if self.tensors[tensor] in self.op.usual_dtypes:
            c_type = f"Given<{c_type}>"
        return f"{c_type} *" if is_written else f"Input<{c_type}>"

    def _bound(self, step: StepCode, port: str) -> str:
        steps = []
        for group in step.step.groups:
            if group not in step.ports[port]:
                steps.append("{}")
            elif self._is_own_index(port, group):
                steps.append("1")
            else:
                steps.append(self._name(self._strides(port, group)))
        strides = f"{{{', '.join(steps)}}}"
        if port not in self._owners:
            return f"Index({strides})"
        arguments = [self._name(Parameter("tensor", self._owners[port])), strides]
        times = 1 if self.op.signature.steps else self._parts(port).index(port)
        if times and (offset := self._offset(port)):
            arguments.append(self._name(offset) if times == 1 else f"{times} * {self._name(offset)}")
        return f"Bind({', '.join(arguments)})"
