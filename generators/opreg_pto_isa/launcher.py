"""Writes a step's kernels and its `Launch`, which picks a program and launches that program's stages."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from opreg.dtypes import HALVES
from opreg.emit.families import choices
from opreg.op import Op, StepGraphs, Variant
from opreg.runtime.dispatch import spell_dims
from opreg.schedule import Program, Stage
from opreg_pto_isa.interface import Interface
from opreg_pto_isa.kernels import Kernels, kernels_for
from opreg_pto_isa.spelling import camel_case, scalar_type
from opreg_pto_isa.support._parameters import Launch

_CONDITIONS = {"held": "walk.across && walk.trips == 1", "streamed": "walk.shares == 1 || !workspace"}
_PURPOSES = {
    "held": "For dense rows that fit a tile. Each is loaded once.",
    "streamed": "For any other rows. A row is loaded again in each loop along it.",
    "split": "For a few long rows, which the cores share: {}.",
}


@lru_cache(maxsize=16)
def launchers(op: Op, variants: tuple[Variant, ...]) -> dict[int, "Launcher"]:
    """By the number of each step that one of these variants takes."""
    taking = {step: [variant for variant in variants if variant in step.graphs] for step in op.steps}
    return {step.number: Launcher(op, step, own) for step, own in taking.items() if own}


class Launcher:
    def __init__(self, op: Op, step: StepGraphs, variants: Sequence[Variant]) -> None:
        self.op, self.step, self.variants = op, step, variants
        self.families = kernels_for(op, step, variants)
        self.interface = Interface(op, step, self.families)
        self.lanes = self.families[0].lanes
        self.temporaries = max(len(p.temporaries) for kernels in self.families for p in kernels.programs)
        self.type_of = self.interface.type_of
        self.variables = [self.type_of(variable) for variable in variants[0].choices]
        self.namespace = f"step_{step.number + 1}" if len(op.steps) > 1 else ""

    @property
    def launch(self) -> Launch:
        return Launch(self.namespace, tuple(self.interface.parameters), self.temporaries)

    @property
    def declaration(self) -> str:
        last = ["void *workspace", "void *stream"] if self.temporaries else ["void *stream"]
        template = _template([f"typename {variable}" for variable in self.variables])
        return f"{template}Status Launch({', '.join([*self.interface.parameters.values(), *last])})"

    def programs(self, variant: Variant) -> list[str]:
        kernels = next(kernels for kernels in self.families if variant in kernels.family.variants)
        return [program.name for program in kernels.programs]

    def comment(self) -> list[str]:
        operands, signature = self.interface.operands, self.op.signature
        shapes = {name: spell_dims(operand.shape) for name, operand in operands.items()}
        shapes |= {each.name: ", ".join(each.axes) for step in signature.steps for each in step.temporaries}
        lines = [
            ", ".join(f"{name} is [{shapes[name]}]" for name in self.interface.tensors) + ".",
            "Strides count elements, and are 0 along an axis that is broadcast.",
        ]
        for attribute in signature.attrs:
            if attribute.type == "word":
                words = ", ".join(f"Word<{k}> for {word}" for k, word in enumerate(attribute.choices))
                lines.append(f"{self.type_of(attribute.name)} is {attribute.name}: {words}.")
        if self.temporaries:
            size = f"{self.temporaries} * kTemporaryBytes"
            lines.append(f"With a workspace of {size}, cores can share a long row. It may be null.")
        return lines

    def instance(self, variant: Variant) -> str:
        return "Launch" + _arguments([self._choice(*choice) for choice in variant.choices.items()])

    def kernels(self) -> Iterator[tuple[list[str], str, str]]:
        """The comment, head and body of each."""
        for kernels in self.families:
            for program in kernels.programs:
                for number, stage in enumerate(program.stages, 1):
                    purpose = _PURPOSES[program.name].format(f"stage {number} of {len(program.stages)}")
                    comment = [purpose] if len(kernels.programs) > 1 else []
                    yield comment, self._head(kernels, program, stage), kernels.listings[stage].text

    def body(self) -> Iterator[str]:
        yield from self.interface.binding()
        *firsts, last = self.families
        for kernels in firsts:
            yield from (f"if constexpr ({self._condition(kernels)}) {{", *self._launches(kernels), "} else")
        yield from ("{", *self._launches(last), "}") if firsts else self._launches(last)

    def _head(self, kernels: Kernels, program: Program, stage: Stage) -> str:
        listing, parameters = kernels.listings[stage], ["Walk walk"]
        partials = {each.port: f"Port<{self.type_of(each.reduction.dtype)}>" for each in program.temporaries}
        for port in stage.ports:
            parameters.append(
                f"{partials.get(port) or self.interface.port_type(port)} {listing.names['port', port]}"
            )
            strides = range(self.interface.subscripts.get(port, 0))
            parameters += [f"int64_t {listing.names['stride', port, k]}" for k in strides]
        for node in listing.scalars:
            parameters.append(f"{scalar_type(node.dtype)} {listing.names[node.value]}")
        template = [f"typename {variable}" for variable in self.variables]
        if listing.is_shaped:
            template.append("int kCols")
        name = self._kernel_name(kernels, program, stage)
        return f"{_template(template)}__global__ AICORE void {name}({', '.join(parameters)})"

    def _launches(self, kernels: Kernels) -> Iterator[str]:
        rounded = [node.variable or node.dtype for node in kernels.family.graph.nodes if node.dtype in HALVES]
        used = dict.fromkeys(map(self.type_of, [*self.interface.tensors.values(), *rounded]))
        yield f"if (const char *error = space.Refusal<{', '.join(used)}>()) return {{nullptr, error}};"
        *firsts, last = kernels.programs
        for program in firsts:
            yield from (f"if ({_CONDITIONS[program.name]}) {{", *self._stages(kernels, program), "}")
        yield from self._stages(kernels, last)

    def _stages(self, kernels: Kernels, program: Program) -> Iterator[str]:
        if program.temporaries:
            yield "const Walk shared = Shared(walk);"
        for number, temporary in enumerate(program.temporaries):
            name, c_type = self.interface.port(temporary.port), self.type_of(temporary.reduction.dtype)
            yield f"const auto {name} = Temporary<{c_type}>(walk, workspace, {number});"
        for stage in program.stages:
            is_shaped = kernels.listings[stage].is_shaped
            types = _arguments([*self.variables, "kCols"] if is_shaped else self.variables)
            arguments = ["shared" if stage.shared else "walk"]
            for port in stage.ports:
                arguments += [self.interface.port(port), *self.interface.subscript_strides(port)]
            arguments += [self.interface.scalar(node.value) for node in kernels.listings[stage].scalars]
            kernel = self._kernel_name(kernels, program, stage) + types
            launch = f"RUN_ON_CORES(({kernel}), stream, {', '.join(arguments)})"
            yield f"WITH_COLS(walk, {launch});" if is_shaped else f"{launch};"
        yield f'return {{"{program.name}", nullptr}};'

    def _choice(self, variable: str, value: str) -> str:
        words = {each.name: each.choices for each in self.op.signature.attrs if each.type == "word"}
        return f"Word<{words[variable].index(value)}>" if variable in words else self.type_of(value)

    def _condition(self, kernels: Kernels) -> str:
        def test(variable: str, values: Sequence[str]) -> str:
            return (
                f"kIsOneOf<{self.type_of(variable)}, {', '.join(self._choice(variable, v) for v in values)}>"
            )

        found = choices(kernels.family.variants, self.variants)
        return " || ".join(" && ".join(test(*item) for item in choice.items()) for choice in found)

    def _kernel_name(self, kernels: Kernels, program: Program, stage: Stage) -> str:
        words = [self.step.name]
        if len(self.families) > 1:
            namesakes = [other for other in self.families if other.family.name == kernels.family.name]
            words += [kernels.family.name, str(namesakes.index(kernels) + 1) if len(namesakes) > 1 else ""]
        if len(kernels.programs) > 1:
            words += dict.fromkeys([program.name, stage.name])
        return camel_case(*words, "kernel")


def _template(parameters: Sequence[str]) -> str:
    return f"template <{', '.join(parameters)}>\n" if parameters else ""


def _arguments(arguments: Sequence[str]) -> str:
    return f"<{', '.join(arguments)}>" if arguments else ""
