"""The files of the output folder."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from opreg.emit import Templates, python_package, python_parameters, signature_source, spec_digest
from opreg.functions import FUNCTIONS
from opreg.lower import lower
from opreg.op import Op, StepGraphs, Variant
from opreg_triton.cube import source as cube
from opreg_triton.nests import source as nests
from opreg_triton.nests.fusion import fused_source
from opreg_triton.nests.riders import riders_source
from opreg_triton.spelling import definition
from opreg_triton.strided import source as strided
from opreg_triton.target import HANDWRITTEN, HELPERS, LIBDEVICE, TRITON
from opreg_triton.walker import HELPER_MODULES, Kernel, Written

TEMPLATES = Templates(Path(__file__).with_name("templates"))
SUPPORT = Path(__file__).with_name("support")
# What an op's module needs under these names, so that its function cannot have them.
_GLOBALS = {*HELPER_MODULES, "dispatch", "float", "range", "tl", "triton", "Operator", "OPERATOR"}
_GLOBALS |= {"CubeAxes", "CubeFamily", "Family", "Fused", "Joint", "Needs", "Nest", "Ride"}


def function_name(op_name: str) -> str:
    return f"{op_name}_" if op_name in _GLOBALS else op_name


@cache
def shared_files(namespace: str) -> dict[str, str]:
    helpers = [
        (helper, FUNCTIONS[name], definition(name, dtype))
        for (name, dtype), helper in HELPERS.items()
        if helper not in HANDWRITTEN
    ]
    natives = [(FUNCTIONS[name], native) for name, (native, _) in LIBDEVICE.items()]
    return {
        **python_package(
            "Triton kernels for Ascend and CUDA, one module for each op.",
            SUPPORT,
            torch=True,
            namespace=namespace,
        ),
        "_cuda/__init__.py": '"""Kernels that only CUDA runs."""\n',
        "tests/conftest.py": TEMPLATES.render("conftest.py.jinja"),
        "_functions.py": TEMPLATES.render("functions.py.jinja", helpers=helpers),
        "_libdevice.py": TEMPLATES.render("libdevice.py.jinja", natives=natives),
    }


def op_files(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    taken = [step for step in op.steps if step.graphs.keys() & set(variants)]
    by_step = {step.number: _step_source(op, step, variants) for step in taken}
    steps = [*by_step.values(), fused_source(op, by_step, variants), riders_source(op, variants)]
    kernels = [kernel for written in steps for kernel in written.kernels]
    for_cuda = {name: own for written in steps for name, own in written.for_cuda.items()}
    files = {
        f"{op.name}.py": TEMPLATES.render(
            "op.py.jinja",
            op=op,
            kernels=kernels,
            families=[family for written in steps for family in written.families],
            imports=sorted({line for written in steps for line in written.imports}),
            helpers=_helpers_of(kernels),
            signature=signature_source(op.signature),
            spec_digest=spec_digest(op),
            function=function_name(op.name),
            parameters=python_parameters(op.signature),
        ),
        f"tests/test_{op.name}.py": TEMPLATES.render("test.py.jinja", op=op, function=function_name(op.name)),
    }
    if for_cuda:
        kernels = [kernel for by_program in for_cuda.values() for kernel in by_program.values()]
        files[f"_cuda/{op.name}.py"] = TEMPLATES.render(
            "cuda.py.jinja",
            op=op,
            kernels=kernels,
            families={held: _fields(by_program) for held, by_program in for_cuda.items()},
            helpers=_helpers_of(kernels),
            calls_exchange=_calls("exchange(", kernels),
        )
    return files


def _step_source(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> Written:
    if step.has_dot:
        return cube.step_source(op, step, variants)
    if op.signature.steps:
        return nests.step_source(op, step, variants)
    return strided.step_source(op, step, variants)


def lowering_notes(op: Op, variant: Variant) -> list[str]:
    lowered = [lower(step.graphs[variant], TRITON) for step in op.steps_of(variant)]
    called = dict.fromkeys((node.op, node.operand_dtype) for each in lowered for node in each.graph.nodes)
    notes = list(dict.fromkeys(note for each in lowered for note in each.notes))
    for name, dtype in called:
        if (name, dtype) in HELPERS:
            exception = ", except on CUDA" if HELPERS[name, dtype] in LIBDEVICE else ""
            notes.append(f"{name} on {dtype} follows its definition{exception}")
    return notes


def _fields(by_program: Mapping[str, Kernel]) -> str:
    """What CUDA replaces in a family's description."""
    return ", ".join(f'"{program}": {kernel.name}' for program, kernel in by_program.items())


def _helpers_of(kernels: Sequence[Kernel]) -> dict[str, str]:
    return {name: module for name, module in HELPER_MODULES.items() if _calls(f"{name}.", kernels)}


def _calls(start: str, kernels: Iterable[Kernel]) -> bool:
    lines = (line.partition("#")[0] for kernel in kernels for line in kernel.body if start in line)
    return any(re.search(rf"\b{re.escape(start)}", line) for line in lines)
