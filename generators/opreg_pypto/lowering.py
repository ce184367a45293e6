"""From an op's graph to what a program is written from."""

from dataclasses import dataclass
from functools import lru_cache

from opreg.errors import Unsupported
from opreg.ir import Graph
from opreg.lower import lower
from opreg.op import Op, Variant
from opreg_pypto.simplify import simplify
from opreg_pypto.support._forms import Tiling
from opreg_pypto.target import TARGET, WITH_HELPERS
from opreg_pypto.tiling import tiling_for


@dataclass(frozen=True)
class Program:
    graph: Graph  # library functions are still calls
    expanded: Graph  # instructions only
    notes: tuple[str, ...]
    tiling: Tiling


@lru_cache(maxsize=256)
def lowered(op: Op, variant: Variant) -> Program:
    """Raises `Unsupported`."""
    expanded = lower(variant.graph, TARGET)
    if any(node.op == "const" and node.dtype == "int64" for node in expanded.graph.nodes):
        raise Unsupported("PyPTO has no full for int64")
    instructions = simplify(expanded.graph)
    tiling = tiling_for(op, variant, instructions)
    return Program(simplify(lower(variant.graph, WITH_HELPERS).graph), instructions, expanded.notes, tiling)
