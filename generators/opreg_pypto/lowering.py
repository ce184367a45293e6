"""From an op's graph to what a program is written from."""

from dataclasses import dataclass
from functools import lru_cache

from opreg.errors import Unsupported
from opreg.ir import Graph
from opreg.lower import lower
from opreg.op import Op, Variant
from opreg_pypto.constants import confusable, separate
from opreg_pypto.narrow import narrow
from opreg_pypto.simplify import simplify
from opreg_pypto.support._forms import Tiling
from opreg_pypto.target import HELPERS, TARGET, WITH_HELPERS
from opreg_pypto.tiling import tiling_for


@dataclass(frozen=True)
class Program:
    graph: Graph  # library functions are still calls
    expanded: Graph  # instructions only
    notes: tuple[str, ...]
    tiling: Tiling


@lru_cache(maxsize=256)
def lowered(op: Op, variant: Variant, step: int) -> Program:
    """Raises `Unsupported`."""
    graph = narrow(op.steps[step].graphs[variant])
    expanded = lower(graph, TARGET)
    if any(node.op == "const" and node.dtype == "int64" for node in expanded.graph.nodes):
        raise Unsupported("PyPTO has no full for int64")
    instructions, written = simplify(expanded.graph), simplify(lower(graph, WITH_HELPERS).graph)
    # A constant can be mended, or folded into a function's steps, only where those steps are written out.
    arguments = (arg for node in written.nodes if node.op in HELPERS for arg in node.args)
    if confusable(instructions) or any(argument.op == "const" for argument in arguments):
        instructions = written = separate(instructions)
    return Program(written, instructions, expanded.notes, tiling_for(op, variant, instructions))
