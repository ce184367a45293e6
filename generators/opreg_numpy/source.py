"""The generated package: a module and a test for each op, and the modules that they share."""

import keyword
import re
from collections.abc import Sequence
from pathlib import Path

from opreg.emit import Names, Templates, python_package, python_parameters, signature_source
from opreg.emit.families import Family, choices, families
from opreg.ir import LEAVES
from opreg.op import Op, Variant
from opreg_numpy.spelling import TARGET, NumpyListing, type_name

HERE = Path(__file__).parent
TEMPLATES = Templates(HERE / "templates")
MODULES = ("np", "fn", "dispatch")


def function_name(op: Op) -> str:
    """Also the name of its module."""
    return op.name + "_" * (op.name in (*MODULES, "tests"))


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
    found = families(variants, TARGET)
    leaves = {
        n.value: (n, f.graph) for f in found for n in f.graph.nodes if n.op in LEAVES and n.op != "const"
    }
    names = Names([*keyword.kwlist, *MODULES])
    parameters = {key: names.of(key, key) for key in (*leaves, *variants[0].dtypes)}

    bodies: dict[tuple[str, ...], list[Variant]] = {}
    for family in found:
        bodies.setdefault(_body(op, family, parameters), []).extend(family.variants)
    # The commonest body comes last, where it needs no condition.
    *special, usual = sorted(bodies, key=lambda body: len(bodies[body]))
    branches, among = {}, list(variants)
    for body in special:
        branches[body] = _condition(bodies[body], among, parameters)
        among = [variant for variant in among if variant not in bodies[body]]

    code = " ".join([*branches.values(), *(line for body in bodies for line in body if line[0] != "#")])
    words = set(re.findall(r"\w+", code))
    return TEMPLATES.render(
        "golden.py.j2",
        op=op,
        function=function_name(op),
        modules=words.intersection(MODULES),
        signature=signature_source(op.signature),
        public_parameters=python_parameters(op.signature),
        reads={key: name for key, name in parameters.items() if name in words},
        per_row=[
            key
            for key, (n, graph) in leaves.items()
            if n.along and graph.reduced and not graph.per_element(n)
        ],
        branches=branches,
        usual=usual,
    )


def _body(op: Op, family: Family, parameters: dict[str, str]) -> tuple[str, ...]:
    graph, names = family.graph, Names([*keyword.kwlist, *MODULES])
    for key in parameters:
        names.of(key, key)
    types = {node: type_name(parameters.get(dtype, dtype)) for node, dtype in family.types.items()}
    listing = NumpyListing(op.spec.semantics or "", graph, types, names)
    statements = list(listing.statements(graph.nodes))
    results = (listing.value(graph.stores[port]) for port in op.port_tensors if port in graph.stores)
    return *statements, *listing.closing_comments, f"return {', '.join(results)}"


def _condition(members: Sequence[Variant], among: Sequence[Variant], parameters: dict[str, str]) -> str:
    def test(variable: str, dtypes: tuple[str, ...]) -> str:
        return parameters[variable] + (f" in {dtypes}" if dtypes[1:] else f" == {dtypes[0]!r}")

    tests = [" and ".join(test(*pair) for pair in choice.items()) for choice in choices(members, among)]
    return " or ".join(f"({text})" if " and " in text and tests[1:] else text for text in tests)
