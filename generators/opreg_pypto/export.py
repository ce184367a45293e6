"""One file that needs only torch and pypto: the kernels, the steps that they call, and a function."""

import ast
import builtins
import re
from collections.abc import Sequence

from opreg.emit.excerpts import functions_for
from opreg.emit.torch_checks import Checks
from opreg.emit.torch_folds import without_unread_dtypes
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.testing.standalone import pytest_file
from opreg_pypto.calling import function_body
from opreg_pypto.calling_steps import steps_body
from opreg_pypto.kernels import programs_of
from opreg_pypto.source import SUPPORT, TEMPLATES, library
from opreg_pypto.tiler import tiler_for
from opreg_pypto.walker import mentions

_MODULES = ("contextlib", "math", "pypto", "torch")
_HELPERS = (
    SUPPORT / "_forms.py",
    SUPPORT / "_tiles.py",
    SUPPORT / "_matrices.py",
    SUPPORT / "_capture.py",
    SUPPORT.with_name("export_helpers.py"),
)
_CALL_OF_SUPPORT = re.compile(r"\b(?:tiles|functions|forms|tensors)\.(\w+\()")


def export(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    programs = programs_of(op, tuple(variants), plain=True)
    kernels = [kernel for each in programs for kernel in each.kernels]
    checks = Checks(op, variants, reserved=[*_MODULES, *(kernel.name for kernel in kernels)])
    checks.guard_inputs(copies_private_formats=True)
    count = " + ".join(f"{output.name}.numel()" for output in op.signature.outputs)
    ending = checks.updates.ending
    launches = (steps_body if op.signature.steps else function_body)(op, programs, checks)
    if any(each.reads_values for each in programs):
        launches.insert(0, f"tensors.refuse_capture({checks.device})")
    body = [*checks.lines, f"if {count} == 0:", f"    {ending[-1]}", "", *launches, *ending]
    body = without_unread_dtypes(body)
    statements = [*body, *(line for kernel in kernels for line in kernel.body)]
    constants, steps = _support(statements)
    read = {node.id for node in ast.walk(ast.parse("\n".join(steps))) if isinstance(node, ast.Name)}
    if hasattr(builtins, op.name) and op.name in read:
        raise Unsupported(f"the exported file needs the name `{op.name}` for itself; rename it in the spec")
    source = TEMPLATES.render(
        "export.py.jinja",
        op=op,
        needs_math=mentions([*statements, *"\n".join(steps).splitlines()], "math"),
        number_types=checks.number_types,
        constants=constants,
        steps=[*steps, *checks.helpers],
        kernels=kernels,
        parameters=checks.parameters,
        body=body,
        private=lambda line: _CALL_OF_SUPPORT.sub(r"_\1", line),
    )
    test = pytest_file(
        op,
        variants,
        tiler_for(op, programs),
        imports=f"from {op.name} import {op.name}",
        function=op.name,
        device="npu",
    )
    return {f"{op.name}.py": source, f"test_{op.name}.py": test}


def _support(statements: Sequence[str]) -> tuple[list[str], list[str]]:
    """The constants and the functions of the support modules that these statements need, made private."""
    modules = [path.read_text(encoding="utf-8") for path in _HELPERS]
    module = _CALL_OF_SUPPORT.sub(r"\1", "\n".join([*modules, library()]))
    steps = functions_for([call for line in statements for call in _CALL_OF_SUPPORT.findall(line)], module)
    if not steps:
        return [], []
    names = "|".join(step.split()[1].partition("(")[0] for step in steps)
    steps = [re.sub(rf"(?<![\w.])({names})(?=\()", r"_\1", step) for step in steps]
    constants = re.findall(r"^([A-Z_]+)( = .*)$", module, re.MULTILINE)
    return [name + rest for name, rest in constants if re.search(rf"\b{name}\b", "\n".join(steps))], steps
