"""Writes an op's `Launch`, which binds its tensors, picks a program and launches that program's stages."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from opreg.dtypes import HALVES
from opreg.emit.families import choices
from opreg.op import Op, Variant
from opreg.runtime.dispatch import REST, Group, Operand, spell_dims
from opreg.schedule import Program, Stage, Temporary
from opreg_pto_isa.instructions import bank_of
from opreg_pto_isa.kernels import Kernels, kernels_for
from opreg_pto_isa.spelling import camel_case, element_type, keeps_its_case, scope
from opreg_pto_isa.support._parameters import Parameter

_SCALAR_TYPES = {"float": "float", "int": "int32_t", "mask": "bool"}
_PURPOSES = {
    "held": "For dense rows that fit a tile. Each is loaded once.",
    "streamed": "For any other rows. A row is loaded again in each loop along it.",
    "split": "For a few long rows, which the cores share: {}.",
}


class Launcher:
    def __init__(self, op: Op, variants: Sequence[Variant]) -> None:
        self.op, self.signature, self.variants = op, op.signature, variants
        self.families = kernels_for(op, variants)
        self.lanes = self.families[0].lanes
        self.programs = [program.name for program in self.families[0].programs]
        self.temporaries = max(len(p.temporaries) for kernels in self.families for p in kernels.programs)
        self.names = scope()
        self.operands = {operand.name: operand for operand in (*op.signature.inputs, *op.signature.outputs)}
        self.ports: dict[str, tuple[Group, ...]] = {}  # each with the groups along which it has a stride
        self.scalars: dict[str, str] = {}  # each with its type
        for kernels in self.families:
            self.ports |= kernels.programs[0].stages[0].ports
            for node in kernels.family.graph.leaves("scalar"):
                own = _SCALAR_TYPES[bank_of(node.dtype)]
                self.scalars[node.value] = own if self.scalars.get(node.value, own) == own else "double"

    @cached_property
    def parameters(self) -> dict[Parameter, str]:
        """Each with its declaration: tensors, scalars, extents and strides. Workspace and stream follow."""
        types = {
            Parameter("tensor", name): self._tensor_type(operand) for name, operand in self.operands.items()
        }
        types |= {Parameter("scalar", name): c for name, c in self.scalars.items() if name not in self._sizes}
        types |= {Parameter("extents", group.name): self._dims_type(group) for group in self.signature.groups}
        for port in sorted(self.ports, key=[*self.op.port_tensors, *self.ports].index):
            for group in self.ports[port]:
                if not self._is_own_index(port, group):
                    types[self._strides(port, group)] = self._dims_type(group)
            if len(parts := self._parts(port)) > 1:
                types[Parameter("part_stride", parts[1])] = "int64_t"
        return {parameter: f"{c_type} {self._name(parameter)}" for parameter, c_type in types.items()}

    @property
    def declaration(self) -> str:
        last = ["void *workspace", "void *stream"] if self.temporaries else ["void *stream"]
        template = _template([f"typename {self.type_of(variable)}" for variable in self.variants[0].dtypes])
        return f"{template}Status Launch({', '.join([*self.parameters.values(), *last])})"

    def comment(self) -> list[str]:
        shapes = (f"{name} is [{spell_dims(operand.shape)}]" for name, operand in self.operands.items())
        lines = [
            f"{', '.join(shapes)}.",
            "Strides count elements, and are 0 along an axis that is broadcast.",
        ]
        if self.temporaries:
            size = f"{self.temporaries} * kTemporaryBytes"
            lines.append(f"With a workspace of {size}, cores can share a long row. It may be null.")
        return lines

    def instance(self, variant: Variant) -> str:
        return "Launch" + _arguments([self.type_of(dtype) for dtype in variant.dtypes.values()])

    def type_of(self, dtype: str) -> str:
        return element_type(dtype, self.signature)

    def kernels(self) -> Iterator[tuple[list[str], str, str]]:
        """The comment, head and body of each."""
        for kernels in self.families:
            for program in kernels.programs:
                for stage in program.stages:
                    listing = kernels.listings[stage]
                    parameters = ["Walk walk"]
                    for port in stage.ports:
                        parameters.append(
                            f"{self._port_type(port, program.temporaries)} {listing.names['port', port]}"
                        )
                    for node in stage.graph.leaves("scalar"):
                        parameters.append(f"{_SCALAR_TYPES[bank_of(node.dtype)]} {listing.names[node.value]}")
                    template = [f"typename {self.type_of(variable)}" for variable in self.variants[0].dtypes]
                    if "kCols" in listing.text:
                        template.append("int kCols")
                    name = self._kernel_name(kernels, program, stage)
                    head = f"{_template(template)}__global__ AICORE void {name}({', '.join(parameters)})"
                    yield self._purpose(program, stage), head, listing.text

    def body(self) -> Iterator[str]:
        extents = {group: self._name(Parameter("extents", group.name)) for group in self.signature.groups}
        grid = ", ".join(name for group, name in extents.items() if not group.reduced)
        row = [name for group, name in extents.items() if group.reduced]
        yield f"Space space({', '.join([f'{{{grid}}}', *row])});"
        for port in self.ports:
            yield f"const {self._port_type(port)} {self._port(port)} = {self._bound(port)};"
        for scalar, group in self._sizes.items():
            name = self._name(Parameter("scalar", scalar))
            yield f"const {self.scalars[scalar]} {name} = Elements({extents[group]});"
        yield f"const Walk walk = space.Tiled({'kLanes, kLineLanes' if row else 'kLanes'});"
        *firsts, last = self.families
        for kernels in firsts:
            yield from (f"if constexpr ({self._condition(kernels)}) {{", *self._launches(kernels), "} else")
        yield from ("{", *self._launches(last), "}") if firsts else self._launches(last)

    def _launches(self, kernels: Kernels) -> Iterator[str]:
        rounded = [node.variable or node.dtype for node in kernels.family.graph.nodes if node.dtype in HALVES]
        used = dict.fromkeys(map(self.type_of, [*(o.dtype for o in self.operands.values()), *rounded]))
        yield f"if (const char *error = space.Refusal<{', '.join(used)}>()) return {{nullptr, error}};"
        conditions = {"held": "walk.across && walk.trips == 1", "streamed": "walk.shares == 1 || !workspace"}
        *firsts, last = kernels.programs
        for program in firsts:
            yield from (f"if ({conditions[program.name]}) {{", *self._stages(kernels, program), "}")
        yield from self._stages(kernels, last)

    def _stages(self, kernels: Kernels, program: Program) -> Iterator[str]:
        if program.temporaries:
            yield "const Walk shared = Shared(walk);"
        for number, temporary in enumerate(program.temporaries):
            c_type = self.type_of(temporary.reduction.dtype)
            yield f"const auto {self._port(temporary.port)} = Temporary<{c_type}>(walk, workspace, {number});"
        for stage in program.stages:
            types = [self.type_of(variable) for variable in self.variants[0].dtypes]
            is_shaped = "kCols" in kernels.listings[stage].text
            kernel = self._kernel_name(kernels, program, stage) + _arguments(
                [*types, "kCols"] if is_shaped else types
            )
            scalars = [self._name(Parameter("scalar", node.value)) for node in stage.graph.leaves("scalar")]
            arguments = ["shared" if stage.shared else "walk", *map(self._port, stage.ports), *scalars]
            launch = f"RUN_ON_CORES(({kernel}), stream, {', '.join(arguments)})"
            yield f"WITH_COLS(walk, {launch});" if is_shaped else f"{launch};"
        yield f'return {{"{program.name}", nullptr}};'

    def _condition(self, kernels: Kernels) -> str:
        return " || ".join(
            " && ".join(
                f"kIsOneOf<{', '.join(map(self.type_of, (variable, *dtypes)))}>"
                for variable, dtypes in choice.items()
            )
            for choice in choices(kernels.family.variants, self.variants)
        )

    def _kernel_name(self, kernels: Kernels, program: Program, stage: Stage) -> str:
        words = [self.op.name]
        if len(self.families) > 1:
            namesakes = [other for other in self.families if other.family.name == kernels.family.name]
            words += [kernels.family.name, str(namesakes.index(kernels) + 1) if len(namesakes) > 1 else ""]
        if len(self.programs) > 1:
            words += dict.fromkeys([program.name, stage.name])
        return camel_case(*words, "kernel")

    def _purpose(self, program: Program, stage: Stage) -> list[str]:
        if len(self.programs) == 1:
            return []
        number = f"stage {program.stages.index(stage) + 1} of {len(program.stages)}"
        return [_PURPOSES[program.name].format(number)]

    @cached_property
    def _sizes(self) -> dict[str, Group]:
        """The scalars that are just a group's extent, which a caller should not have to pass twice."""
        sizes = {
            f"{kind}_{g.axes[0]}": g
            for g in self.signature.groups
            if len(g.axes) == 1
            for kind in ("size", "count")
        }
        return {
            name: group
            for name, group in sizes.items()
            if name in self.scalars and name not in self.signature.parameters
        }

    def _name(self, parameter: Parameter) -> str:
        kind, subject, group = parameter
        owner = self.op.port_tensors.get(subject, subject)
        if kind == "extents" and keeps_its_case(subject) and subject not in self.variants[0].dtypes:
            return subject
        wanted = {"strides": f"{owner}_stride_{group}", "part_stride": f"{owner}_stride_part"}
        return self.names.of(parameter, wanted.get(kind, subject))

    def _port(self, port: str) -> str:
        is_index = port in self.ports and port not in self.op.port_tensors
        return self.names.of(("port", port), f"{port}_steps" if is_index else f"{port}_gm")

    def _parts(self, port: str) -> tuple[str, ...]:
        """The ports of the same tensor, which share their strides."""
        return self.operands[self.op.port_tensors[port]].ports if port in self.op.port_tensors else (port,)

    def _strides(self, port: str, group: Group) -> Parameter:
        return Parameter("strides", self._parts(port)[0], group.name)

    def _is_one_run(self, group: Group) -> bool:
        named = {axis for operand in self.operands.values() for axis in operand.axes} - {REST}
        return len(group.axes) == 1 and group.axes[0] in named

    def _is_own_index(self, port: str, group: Group) -> bool:
        return (
            self._is_one_run(group) and port == f"index_{group.axes[0]}" and port not in self.op.port_tensors
        )

    def _dims_type(self, group: Group) -> str:
        return "int64_t" if self._is_one_run(group) else "Dims"

    def _tensor_type(self, operand: Operand) -> str:
        c_type = self.type_of(operand.dtype)
        return f"Input<{c_type}>" if operand in self.signature.inputs else f"{c_type} *"

    def _port_type(self, port: str, temporaries: Sequence[Temporary] = ()) -> str:
        dtypes = {name: self.operands[tensor].dtype for name, tensor in self.op.port_tensors.items()}
        dtypes |= {temporary.port: temporary.reduction.dtype for temporary in temporaries}
        return f"Port<{self.type_of(dtypes[port])}>" if port in dtypes else "Strides"

    def _bound(self, port: str) -> str:
        steps = []
        for group in self.signature.groups:
            if group not in self.ports[port]:
                steps.append("{}")
            else:
                steps.append(
                    "1" if self._is_own_index(port, group) else self._name(self._strides(port, group))
                )
        strides, parts = f"{{{', '.join(steps)}}}", self._parts(port)
        if port not in self.op.port_tensors:
            return f"space.Index({strides})"
        arguments = [self._name(Parameter("tensor", self.op.port_tensors[port])), strides]
        if part := parts.index(port):
            stride = self._name(Parameter("part_stride", parts[1]))
            arguments.append(stride if part == 1 else f"{part} * {stride}")
        return f"space.Bind({', '.join(arguments)})"


def _template(parameters: Sequence[str]) -> str:
    return f"template <{', '.join(parameters)}>\n" if parameters else ""


def _arguments(arguments: Sequence[str]) -> str:
    return f"<{', '.join(arguments)}>" if arguments else ""
