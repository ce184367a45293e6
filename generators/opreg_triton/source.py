"""The files of the output folder."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from opreg.emit import (
    Names,
    Templates,
    python_package,
    python_parameters,
    signature_source,
    spec_digest,
)
from opreg.functions import FUNCTIONS
from opreg.lower import lower, lower_definition
from opreg.op import Op, Variant
from opreg_triton.ascend.planner import UB_BYTES, tile_elements
from opreg_triton.kernels import Kernels, kernels_of
from opreg_triton.spelling import Speller, triton_dtype
from opreg_triton.target import HANDWRITTEN, HELPERS, LIBDEVICE, TRITON

TEMPLATES = Templates(Path(__file__).with_name("templates"))
TEMPLATES.environment.filters["tuple"] = tuple
SUPPORT = Path(__file__).with_name("support")
# What an op's module needs under these names, so that its function cannot have them.
_GLOBALS = ("dispatch", "float", "fn", "range", "tiles", "tl", "triton", "Kernels", "Operator", "OPERATOR")


def layouts_of(op: Op) -> tuple[str, ...]:
    """Those that have a tile of their own on Ascend, in the order in which the launcher expects them."""
    return ("rows", "chunks", "strided") if op.signature.reduced else ("flat", "tiles", "strided")


def function_name(op_name: str) -> str:
    return f"{op_name}_" if op_name in _GLOBALS else op_name


def dtypes_key(variant: Variant) -> str:
    return "-".join(variant.dtypes.values())


@cache
def shared_files(namespace: str) -> dict[str, str]:
    helpers = [
        (helper, FUNCTIONS[name], _definition(name, dtype))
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
        "tests/conftest.py": TEMPLATES.render("conftest.py.jinja"),
        "_functions.py": TEMPLATES.render("functions.py.jinja", helpers=helpers),
        "_libdevice.py": TEMPLATES.render("libdevice.py.jinja", natives=natives),
    }


def op_source(op: Op, variants: Sequence[Variant]) -> str:
    groups, stems = kernels_of(op, variants), Names(())
    return TEMPLATES.render(
        "op.py.jinja",
        op=op,
        groups=[
            (stems.fresh(op.name + f"_{g.family}" * (len(groups) > 1)), g, _budgets(op, g)) for g in groups
        ],
        calls_functions=any("fn." in line.partition("#")[0] for group in groups for line in group.tiled),
        signature=signature_source(op.signature),
        spec_digest=spec_digest(op),
        function=function_name(op.name),
        parameters=python_parameters(op.signature),
    )


def test_source(op: Op) -> str:
    return TEMPLATES.render("test.py.jinja", op=op, function=function_name(op.name))


def lowering_notes(variant: Variant) -> list[str]:
    lowered = lower(variant.graph, TRITON)
    called = dict.fromkeys((node.op, node.operand_dtype) for node in lowered.graph.nodes)
    return [
        *lowered.notes,
        *(
            f"{name} on {dtype} follows its definition"
            + ", except on CUDA" * (HELPERS[name, dtype] in LIBDEVICE)
            for name, dtype in called
            if (name, dtype) in HELPERS
        ),
    ]


def _definition(name: str, dtype: str) -> list[str]:
    graph = lower_definition(name, dtype, TRITON)
    speller = Speller(graph, Names(["tl", "float", *HANDWRITTEN, *HELPERS.values()]), module="")
    for node in graph.leaves("load"):
        speller.name(node)
    result = graph.stores["result"]
    lines = [statement for _, statement in speller.assignments(graph.nodes, [result]) if statement]
    lines.append(f"return {speller.text(result)}")
    dtypes = [triton_dtype(open_dtype.dtype) for open_dtype in speller.open_dtypes]
    return [line.format(*dtypes) for line in lines]


def _budgets(op: Op, group: Kernels) -> dict[str, dict[str, tuple[int, ...]]]:
    """Dtypes that have the same tiles share an entry."""
    alike: dict[tuple[tuple[int, ...], ...], list[str]] = {}
    for variant in group.variants:
        tiles = (
            tuple(tile_elements(op, variant, layout, arch) for layout in layouts_of(op)) for arch in UB_BYTES
        )
        alike.setdefault(tuple(tiles), []).append(dtypes_key(variant))
    return {" ".join(keys): dict(zip(UB_BYTES, tiles, strict=True)) for tiles, keys in alike.items()}
