"""From an op's graph to what a program is written from."""

from dataclasses import dataclass, replace
from functools import lru_cache

from opreg.errors import Unsupported
from opreg.ir import Graph, Node
from opreg.ir.builder import Builder
from opreg.ir.remembering import remembered
from opreg.lower import lower
from opreg.op import Op, StepGraphs, Variant
from opreg_pypto.constants import confusable, separate
from opreg_pypto.narrow import narrow
from opreg_pypto.simplify import simplify
from opreg_pypto.support._forms import Tiling
from opreg_pypto.target import HELPERS, NUMBERS, TARGET, WITH_HELPERS
from opreg_pypto.tiling import tiling_for


@dataclass(frozen=True)
class LoweredStep:
    graph: Graph  # library functions are still calls
    expanded: Graph  # instructions only
    notes: tuple[str, ...]
    tiling: Tiling


@lru_cache(maxsize=256)
def lowered(op: Op, variant: Variant, step: int) -> LoweredStep:
    """Raises `Unsupported`."""
    graph = narrow(op.steps[step].graphs[variant])
    _check_indexing(op.steps[step], variant, graph)
    written, instructions, notes = written_and_expanded(graph)
    written = _with_dtypes_of_tensors(op, op.steps[step], variant, written)
    return LoweredStep(written, instructions, notes, tiling_for(op, variant, instructions))


@remembered
def written_and_expanded(graph: Graph) -> tuple[Graph, Graph, tuple[str, ...]]:
    expanded = lower(graph, TARGET)
    if any(node.op == "const" and node.dtype == "int64" for node in expanded.graph.nodes):
        raise Unsupported("PyPTO has no full for int64")
    instructions, written = simplify(expanded.graph), simplify(lower(graph, WITH_HELPERS).graph)
    # A constant can be mended, or folded into a function's steps, only where those steps are written out.
    arguments = (arg for node in written.nodes if node.op in HELPERS for arg in node.args)
    if confusable(instructions) or any(argument.op == "const" for argument in arguments):
        instructions = written = separate(instructions)
    return written, instructions, expanded.notes


def _check_indexing(step: StepGraphs, variant: Variant, graph: Graph) -> None:
    for node in graph.leaves("load"):
        if node.args and (dtype := step.dtype_of(node.value, variant)) in ("bool", "uint8", "int64"):
            raise Unsupported(f"PyPTO has no gather for {dtype}; hold `{step.tensors[node.value]}` in int32")
    for port, node in graph.stores.items():
        dtype = step.dtype_of(port, variant)
        if node.op == "scatter_add" and dtype not in NUMBERS:
            raise Unsupported(f"PyPTO has no scatter_add for {dtype}; add in int32")


def _with_dtypes_of_tensors(op: Op, step: StepGraphs, variant: Variant, graph: Graph) -> Graph:
    """A `dot` names a port that has its dtype, if it reads one. Then one kernel serves all float types."""
    builder = Builder(graph.space)

    def copy(node: Node, args: list[Node]) -> Node:
        if node.op == "dot":
            sources = graph.needed_for(node.args, known=graph.leaves("dot"))
            ports = [each.value for each in sources if arrives_as_stored(op, each)]
            having = (port for port in ports if step.dtype_of(port, variant) == node.value)
            node = replace(node, value=next(having, node.value))
        return builder.copy(node, args)

    return builder.rebuild(graph, copy) if graph.leaves("dot") else graph


def arrives_as_stored(op: Op, node: Node) -> bool:
    """Whether it is a plain load of a tensor. The launcher fills one that a call leaves out in float32."""
    optional = [port for o in op.signature.inputs if o.default is not None or o.bare for port in o.ports]
    return node.op == "load" and not node.args and node.value not in optional
