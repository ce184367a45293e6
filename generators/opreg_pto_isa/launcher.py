"""Writes a `Launch`, which binds a call's tensors, picks its programs and launches their stages."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from opreg.dtypes import HALVES
from opreg.op import Op, Variant
from opreg.runtime.dispatch import spell_dims
from opreg.schedule import Program, Stage
from opreg_pto_isa.interface import Interface
from opreg_pto_isa.kernels import Kernels
from opreg_pto_isa.spelling import camel_case, element_type, template, type_arguments
from opreg_pto_isa.staging import Chain, staged
from opreg_pto_isa.step_code import StepCode
from opreg_pto_isa.support._parameters import Launch

_IS_HELD = "{0}.across && {0}.trips == 1"
_IS_SPLIT = "{0}.shares > 1 && workspace"


@lru_cache(maxsize=16)
def launchers(op: Op, variants: tuple[Variant, ...]) -> list["Launcher"]:
    """In the order in which a call takes them. Their `op` has the steps of this backend."""
    op, chains = staged(op)
    chains = {chain: own for chain, taking in chains.items() if (own := [v for v in taking if v in variants])}
    codes = {}
    for step in op.steps:
        if taking := [variant for variant in variants if variant in step.graphs]:
            is_fused = any(step.number in chain.steps and chain.steps[1:] for chain in chains)
            codes[step.number] = StepCode(op, step, taking, is_fused)
    found = []
    for chain, own in chains.items():
        steps = [codes[number] for number in chain.steps]
        namespace = f"step_{'_'.join(str(number + 1) for number in chain.steps)}" if len(chains) > 1 else ""
        kind = FusedLauncher if steps[0].is_fused else Launcher
        if not steps[0].is_fused:
            namespace = steps[0].namespace
        found.append(kind(op, chain, steps, own, namespace, is_alternative=len(own) < len(variants)))
    return found


class Launcher:
    """That of a single step."""

    def __init__(
        self,
        op: Op,
        chain: Chain,
        steps: Sequence[StepCode],
        variants: Sequence[Variant],
        namespace: str,
        is_alternative: bool,
    ) -> None:
        self.op, self.chain, self.steps, self.variants, self.namespace = op, chain, steps, variants, namespace
        self.interface = Interface(op, steps)
        self.is_alternative = is_alternative  # some of the file's variants do without it
        self.temporaries = max(step.temporaries for step in steps)

    @property
    def launch(self) -> Launch:
        serves_all = len(self.variants) == len(self.op.variants)
        keys = () if serves_all else tuple(variant.key for variant in self.variants)
        parameters = tuple(self.interface.parameters)
        return Launch(self.namespace, self.chain.steps, parameters, self.temporaries, keys)

    def declaration(self, is_first: bool = True) -> str:
        """C++ lets only the first have defaults. With `W = T`, a weight's dtype may be left out."""
        usual = self.op.usual_dtypes if is_first else {}
        variables = [
            " = ".join(element_type(name, self.op) for name in (variable, usual.get(variable)) if name)
            for variable in self.variants[0].choices
        ]
        last = ["void *workspace", "void *stream"] if self.temporaries else ["void *stream"]
        head = template([f"typename {variable}" for variable in variables])
        return f"{head}Status Launch({', '.join([*self.interface.parameters.values(), *last])})"

    def comment(self) -> list[str]:
        signature = self.op.signature
        shapes = {name: spell_dims(operand.shape) for name, operand in self.interface.operands.items()}
        shapes |= {each.name: ", ".join(each.axes) for step in signature.steps for each in step.temporaries}
        lines = [
            ", ".join(f"{name} is [{shapes[name]}]" for name in self.interface.tensors) + ".",
            "Strides count elements, and are 0 along an axis that is broadcast.",
            *type_arguments(self.op).notes(),
        ]
        if self.is_alternative:
            lines.insert(0, f"Only for {', '.join(variant.label for variant in self.variants)}.")
        if self.temporaries:
            size = f"{self.temporaries} * kTemporaryBytes"
            lines.append(f"With a workspace of {size}, cores can share a long row. It may be null.")
        return lines

    def instance(self, variant: Variant) -> str:
        return type_arguments(self.op).instance("Launch", variant)

    def qualified(self, variant: Variant) -> str:
        return f"{self.namespace}::{self.instance(variant)}" if self.namespace else self.instance(variant)

    def kernels(self) -> Iterator[tuple[list[str], str, str]]:
        """Those that it adds to its steps' own."""
        yield from ()

    def body(self) -> Iterator[str]:
        (step,) = self.steps
        yield from self.interface.binding(step, "space")
        yield f"const Walk walk = space.Tiled({'kLanes, kLineLanes' if step.has_lines else 'kLanes'});"
        yield from step.by_family(self.variants, partial(self._programs, step))

    def _programs(self, step: StepCode, kernels: Kernels) -> Iterator[str]:
        yield self._refusal(step, [kernels], "space")
        if step.product:
            ports = ", ".join(self.interface.port(step, port) for port in step.product)
            yield f"if (const auto product = ProductOf(space, {ports}); product.program) {{"
            yield from ("Multiply(product, stream);", "return {product.program, nullptr};", "}")
        conditions = {"held": _IS_HELD.format("walk"), "streamed": "walk.shares == 1 || !workspace"}
        for program in kernels.programs:
            lines = [*self._stages(step, kernels, program, "walk"), f'return {{"{program.name}", nullptr}};']
            if program is not kernels.programs[-1]:
                lines = [f"if ({conditions[program.name]}) {{", *lines, "}"]
            yield from lines

    def _refusal(self, step: StepCode, families: Sequence[Kernels], space: str) -> str:
        nodes = (node for kernels in families for node in kernels.family.graph.nodes)
        rounded = [node.variable or node.dtype for node in nodes if node.dtype in HALVES]
        used = dict.fromkeys(element_type(dtype, self.op) for dtype in [*step.tensors.values(), *rounded])
        return f"if (const char *error = {space}.Refusal<{', '.join(used)}>()) return {{nullptr, error}};"

    def _stages(self, step: StepCode, kernels: Kernels, program: Program, walk: str) -> Iterator[str]:
        if program.temporaries:
            yield f"const Walk shared = Shared({walk});"
        for number, temporary in enumerate(program.temporaries):
            name = self.interface.port(step, temporary.port)
            c_type = element_type(temporary.reduction.dtype, self.op)
            yield f"const auto {name} = Temporary<{c_type}>({walk}, workspace, {number});"
        for stage in program.stages:
            arguments = ["shared" if stage.shared else walk, *self._arguments(step, kernels, stage)]
            launch = (
                f"RUN_ON_CORES(({step.instance(kernels, program, stage)}), stream, {', '.join(arguments)})"
            )
            yield f"WITH_COLS({walk}, {launch});" if kernels.listings[stage].is_shaped else f"{launch};"

    def _arguments(self, step: StepCode, kernels: Kernels, stage: Stage) -> list[str]:
        arguments = []
        for port in stage.ports:
            arguments += [self.interface.port(step, port), *self.interface.subscript_strides(port)]
        return arguments + [self.interface.scalar(node.value) for node in kernels.listings[stage].scalars]


class FusedLauncher(Launcher):
    """One kernel runs each step for which it gets a walk. That is all, unless it pays to part them."""

    def kernels(self) -> Iterator[tuple[list[str], str, str]]:
        parameters = [f"Walk {self._own('walk', step)}" for step in self.steps]
        parameters += [f"{c_type} {name}" for name, c_type in self._passed().items()]
        body: list[str] = []
        for step in self.steps:
            if body:
                body.append("pipe_barrier(PIPE_ALL);")
            body.append(
                f"if (const Walk walk = {self._own('walk', step)}.Own(); get_block_idx() < walk.cores) {{"
            )
            body += [f"using namespace {step.namespace};"]
            body += [*step.by_family(self.variants, partial(self._calls, step)), "}"]
        head = template([f"typename {variable}" for variable in self.steps[0].variables])
        head += f"__global__ AICORE void {self._kernel}({', '.join(parameters)})"
        yield [], head, "\n".join(body)

    def body(self) -> Iterator[str]:
        together = []
        for step in self.steps:
            space, walk = self._own("space", step), self._own("walk", step)
            sizes = f"{step.namespace}::kLanes, {f'{step.namespace}::kLineLanes' if step.has_lines else 0}"
            yield from self.interface.binding(step, space)
            yield self._refusal(step, step.families, space)
            yield f"const Walk {walk} = {space}.Tiled({sizes});"
            if step.step.number in self.chain.linked:
                group = [group.name for group in step.step.groups].index(str(self.chain.owned))
                walk = self._own("owned", step)
                yield f"const Walk {walk} = {space}.Owned({group}, {sizes});  // along {self.chain.owned}"
            together.append(walk)
            yield ""
        walks, variables = [self._own("walk", step) for step in self.steps], self.steps[0].variables
        kernel = self._kernel + (f"<{', '.join(variables)}>" if variables else "")
        yield f"const auto run = [&]({', '.join(f'const Walk &{walk}' for walk in walks)}) {{"
        arguments = ", ".join([*walks, *self._passed()])
        yield f"RUN_ON(MostCores({{{', '.join(walks)}}}), ({kernel}), stream, {arguments});"
        yield "};"
        may_split = "workspace != nullptr" if self.temporaries else "false"
        yield f"if (IsWorthOneLaunch({{{', '.join(together)}}}, {{{', '.join(walks)}}}, {may_split})) {{"
        yield from (f"run({', '.join(together)});", self._status("together", together), "}")
        for step, walk in zip(self.steps, walks, strict=True):
            alone = f"run({', '.join(each if each == walk else '{}' for each in walks)});"
            if step.temporaries:
                yield from (f"if ({_IS_SPLIT.format(walk)}) {{", f"using namespace {step.namespace};")
                yield from step.by_family(self.variants, partial(self._split, step))
                yield from ("} else {", alone, "}")
            else:
                yield alone
        yield self._status("apart", walks)

    @property
    def _kernel(self) -> str:
        return camel_case(self.op.name, "kernel")

    def _own(self, name: str, step: StepCode) -> str:
        return self.interface.names.of((name, step), f"{name}_{step.step.number + 1}")

    def _passed(self) -> dict[str, str]:
        """What the kernel takes after its walks, each with its type."""
        passed = {}
        for step in self.steps:
            for port in step.ports:
                passed[self.interface.port(step, port)] = step.port_type(port)
                passed |= dict.fromkeys(self.interface.subscript_strides(port), "int64_t")
        return passed | {
            self.interface.scalar(name): c_type for name, c_type in self.interface.scalars.items()
        }

    def _calls(self, step: StepCode, kernels: Kernels) -> list[str]:
        calls = []
        for program in kernels.programs:
            if not program.temporaries:
                (stage,) = program.stages
                arguments = ", ".join(["walk", *self._arguments(step, kernels, stage)])
                call = f"{step.instance(kernels, program, stage)}({arguments})"
                calls.append(f"WITH_COLS(walk, {call});" if kernels.listings[stage].is_shaped else f"{call};")
        if len(calls) == 1:
            return calls
        held, streamed = calls
        return [f"if ({_IS_HELD.format('walk')}) {{", held, "} else {", streamed, "}"]

    def _split(self, step: StepCode, kernels: Kernels) -> Iterator[str]:
        return self._stages(step, kernels, kernels.programs[-1], self._own("walk", step))

    def _status(self, how: str, walks: Sequence[str]) -> str:
        parts = [f'"{how}"']
        for step, walk in zip(self.steps, walks, strict=True):
            names = {program: f'"{step.namespace} {program}"' for program in step.programs()}
            part = names.get("streamed") or names["held"]
            if "split" in names and how == "apart":
                part = f"{_IS_SPLIT.format(walk)} ? {names['split']} : {part}"
            if {"held", "streamed"} <= names.keys():
                part = f"{_IS_HELD.format(walk)} ? {names['held']} : {part}"
            parts.append(part)
        return f"return {{Programs({{{', '.join(parts)}}}), nullptr}};"
