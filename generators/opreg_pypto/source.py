"""The files of the output folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from opreg.dtypes import FLOATS
from opreg.emit import (
    Names,
    Templates,
    python_literal,
    python_package,
    python_parameters,
    signature_source,
)
from opreg.functions import FUNCTIONS
from opreg.ir import Graph
from opreg.lower import lower_definition
from opreg.op import Op, Variant
from opreg_pypto import bodies
from opreg_pypto.constants import confusable
from opreg_pypto.lowering import lowered
from opreg_pypto.support._forms import Tiling
from opreg_pypto.target import HELPERS, TARGET, WITH_HELPERS

TEMPLATES = Templates(Path(__file__).with_name("templates"))
SUPPORT = Path(__file__).with_name("support")
MODULES = ("dispatch", "functions", "functools", "math", "pypto", "tiles", "Kernel", "Launcher", "Tiling")


class Body(NamedTuple):
    name: str
    parameter: str
    lines: Sequence[str]
    purpose: str = ""


def shared_files() -> dict[str, str]:
    helpers = [
        Body(
            name,
            ", ".join(FUNCTIONS[name].parameters),
            bodies.helper(lower_definition(name, "float32", WITH_HELPERS)),
        )
        for name in HELPERS
        if not confusable(lower_definition(name, "float32", TARGET))  # each program spells those out
    ]
    return {
        **python_package("PyPTO programs, one module for each op.", SUPPORT),
        "_functions.py": TEMPLATES.render("functions.py.jinja", helpers=helpers).replace("functions.", ""),
    }


def function_name(op: Op) -> str:
    return f"{op.name}_" if op.name in MODULES else op.name


def program_source(op: Op, variants: Sequence[Variant]) -> str:
    alike: dict[tuple[Graph, Tiling], list[Variant]] = {}
    for variant in variants:
        program = lowered(op, variant)
        alike.setdefault((program.graph, program.tiling), []).append(variant)

    functions, kernels, names = [], [], Names(["program", "launch"])
    for (graph, tiling), members in alike.items():
        stem = "_" + names.fresh(op.name if len(alike) == 1 else f"{op.name}_{_family(members)}")
        own = list(_bodies(stem, graph))
        dtypes = " ".join("-".join(member.dtypes.values()) for member in members)
        kernels.append(
            [repr(dtypes), python_literal(tiling).removeprefix("dispatch."), *(f.name for f in own)]
        )
        functions += own

    operands, names = _operands(op, [graph for graph, _ in alike]), Names(["body", "form", "tile", *MODULES])
    return TEMPLATES.render(
        "op.py.jinja",
        op=op,
        modules={
            name for body in functions for line in body.lines for name in re.findall(r"(\w+)\.[a-z]", line)
        },
        bodies=functions,
        operands={operand: names.fresh(operand) for operand in operands},
        operand_names=operands,
        kernels=kernels,
        signature=signature_source(op.signature),
        function=function_name(op),
        parameters=python_parameters(op.signature),
        inputs=[operand.name for operand in op.signature.inputs],
        attrs=[attribute.name for attribute in op.signature.attrs],
    )


def test_source(op: Op) -> str:
    return TEMPLATES.render("test.py.jinja", op=op, function=function_name(op))


def _bodies(name: str, graph: Graph) -> Iterator[Body]:
    yield Body(name, "tile", bodies.resident(graph))
    if graph.reduced:
        yield Body(f"{name}_streamed", "row", bodies.streamed(graph), "For rows longer than a view.")


def _family(members: Sequence[Variant]) -> str:
    """A word for each type variable's dtypes."""
    columns = map(set, zip(*(member.label.split("-") for member in members), strict=False))
    return "_".join(min(c) if len(c) == 1 else "float" if c <= {*FLOATS} else "narrow" for c in columns)


def _operands(op: Op, graphs: Sequence[Graph]) -> tuple[str, ...]:
    """What any of the graphs reads, then the outputs."""
    read = (
        node.value for kind in ("load", "index", "scalar") for graph in graphs for node in graph.leaves(kind)
    )
    return tuple(dict.fromkeys([*read, *graphs[0].stores]))
