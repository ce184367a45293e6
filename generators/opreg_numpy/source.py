"""The generated package: a module and a test for each op, and the modules that they share."""

import keyword
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opreg.emit import Names, Templates, python_package, python_parameters, signature_source
from opreg.emit.families import choices, families
from opreg.emit.infix import indented
from opreg.emit.walker import Quotes
from opreg.ir import LEAVES
from opreg.lower import lower
from opreg.op import Op, Variant
from opreg_numpy.formula import axes_arguments, formula_lines
from opreg_numpy.spelling import TARGET

HERE = Path(__file__).parent
TEMPLATES = Templates(HERE / "templates")
MODULES = ("np", "fn", "moving", "dispatch")


class Formula(NamedTuple):
    source: str  # of the function `_formula`
    reads: list[str]  # the keys of its arguments
    modules: set[str]  # those of MODULES that it uses


def function_name(op: Op) -> str:
    """Also the name of its module."""
    return f"{op.name}_" if op.name in (*MODULES, "Golden", "tests") else op.name


def shared_files() -> dict[str, str]:
    return {
        **python_package(
            "NumPy goldens. Each op has a module with a function of its name.", HERE / "support"
        ),
        "tests/conftest.py": TEMPLATES.verbatim("conftest.py.j2"),
    }


def op_files(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    function = function_name(op)
    return {
        f"{function}.py": _golden_source(op, variants),
        f"tests/test_{op.name}.py": TEMPLATES.render("test.py.j2", op=op, function=function),
    }


def _golden_source(op: Op, variants: Sequence[Variant]) -> str:
    return TEMPLATES.render(
        "golden.py.j2",
        op=op,
        function=function_name(op),
        formula=formula_of(op, variants),
        signature=signature_source(op.signature),
        public_parameters=python_parameters(op.signature),
    )


def formula_of(op: Op, variants: Sequence[Variant]) -> Formula:
    found = families({variant: lower(variant.graph, TARGET).graph for variant in variants})
    nodes = [node for family in found for node in family.graph.nodes]
    wanted = {node.value: node.value for node in nodes if node.op in LEAVES and node.op != "const"}
    wanted |= {key: name for node in nodes for key, name in axes_arguments(node).items()}
    wanted |= {variable: variable for variable in variants[0].choices}

    def scope() -> Names:
        names = Names([*keyword.kwlist, *MODULES])
        for key, name in wanted.items():
            names.of(key, name)
        return names

    names = scope()
    parameters = {key: names[key] for key in wanted}
    bodies: dict[tuple[str, ...], list[Variant]] = {}
    for family in found:
        lines = formula_lines(family.graph, Quotes(op.spec.semantics, family.graph), scope())
        bodies.setdefault(tuple(lines), []).extend(family.variants)
    # The commonest body comes last, where it needs no condition.
    *special, usual = sorted(bodies, key=lambda body: len(bodies[body]))
    branches, among = {}, list(variants)
    for body in special:
        branches[body] = _condition(bodies[body], among, parameters)
        among = [variant for variant in among if variant not in bodies[body]]

    code = " ".join([*branches.values(), *(line for body in bodies for line in body if line[0] != "#")])
    words = set(re.findall(r"\w+", code))
    reads = {key: name for key, name in parameters.items() if name in words}
    lines = [line for body, test in branches.items() for line in (f"if {test}:", *indented(body))]
    source = "\n".join([f"def _formula({', '.join(reads.values())}):", *indented([*lines, *usual])])
    return Formula(source, list(reads), words.intersection(MODULES))


def _condition(members: Sequence[Variant], among: Sequence[Variant], parameters: dict[str, str]) -> str:
    def test(variable: str, dtypes: tuple[str, ...]) -> str:
        return parameters[variable] + (f" in {dtypes}" if dtypes[1:] else f" == {dtypes[0]!r}")

    tests = [" and ".join(test(*pair) for pair in choice.items()) for choice in choices(members, among)]
    return " or ".join(f"({text})" if " and " in text and tests[1:] else text for text in tests)
