"""Find the reductions that need no mask, because loads give their terms a harmless value past the row's end.

`sum(x * x)` is one, with 0, and `amax(x)` with -inf. A mask would cost Ascend a comparison, a selection and
two more tiles in its buffer.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from opreg.ir import Graph, Node
from opreg.ir.graph import PRODUCTS
from opreg.op import Op
from opreg.runtime.dispatch import Signature
from opreg.schedule import identity
from opreg.schedule.running import is_finite_shift
from opreg_triton.support._axes import Axes

_KEEP_ZERO = ("add", "sub", "mul", "unfused_mul", "abs", "cast")  # if all their operands are 0


class Padding(NamedTuple):
    values: dict[Node, float]  # by load
    unmasked: set[Node]


def padding_of(graph: Graph, signature: Signature, can_pad: Callable[[Node, Node, float], bool]) -> Padding:
    """`can_pad` says whether a load can give a value past the end of a reduction's row."""
    values: dict[Node, float] = {}
    unmasked = set()
    # A load has one value, and sums have the first choice.
    reductions = sorted(graph.reductions, key=lambda node: node.op != "sum")
    for reduction in reductions:
        wanted = _wanted(graph, reduction, _needs_elements(signature, reduction))
        if wanted and all(values.get(x, v) == v and can_pad(x, reduction, v) for x, v in wanted.items()):
            values |= wanted
            unmasked.add(reduction)
    return Padding(values, unmasked)


def can_pad_row(op: Op, load: Node, value: float) -> bool:
    """In an op of one step, whether a load can give a value past the row's end."""
    axes, tensor = Axes(op.signature), op.port_tensors.get(load.value)
    is_masked = tensor is not None and tensor not in axes.broadcasting
    is_masked &= axes.optional.get(str(tensor), value) == value  # left out, it is its default everywhere
    return is_masked and op.signature.reduced in load.along


def _needs_elements(signature: Signature, reduction: Node) -> bool:
    """Whether a call with an empty row is refused or has no results. Padding alone may then give anything."""
    if not signature.steps and not any(output.reduced for output in signature.outputs):
        return True
    return reduction.over <= set(signature.needs_elements)


def _wanted(graph: Graph, reduction: Node, has_elements: bool) -> dict[Node, float]:
    """What loads must give for a reduction to need no mask. Empty if nothing will do."""
    term = reduction.args[0]
    if reduction.op in ("amax", "amin") and term.op == "load" and term.dtype == "float32":
        return {term: identity(reduction)}
    if reduction.op == "sum" and term.op == "exp" and term.args[0].op == "sub":
        scores, shift = term.args[0].args
        # A peak of -inf or NaN makes the padding's terms NaN, but those of the row too.
        is_peak = (shift.op, shift.args, shift.over) == ("amax", (scores,), reduction.over)
        is_harmless = is_finite_shift(shift) or (is_peak and has_elements)
        return {scores: -math.inf} if scores.op == "load" and is_harmless else {}
    is_magnitude = (reduction.op, term.op, term.dtype) == ("amax", "abs", "float32")
    if (reduction.op == "sum" or (is_magnitude and has_elements)) and _is_zero_with_its_loads(graph, term):
        return {node: 0 for node in graph.needed_for([term]) if node.op == "load"}
    return {}


def _is_zero_with_its_loads(graph: Graph, term: Node) -> bool:
    zeros: set[Node] = set()
    for node in graph.needed_for([term]):
        operands = [arg for arg in node.args if node.op not in PRODUCTS or not _is_positive_constant(arg)]
        if zeros.issuperset(operands) and (node.op == "load" or (operands and node.op in _KEEP_ZERO)):
            zeros.add(node)
    return term in zeros


def _is_positive_constant(node: Node) -> bool:
    return node.op == "const" and 0 < node.value < 2.0**127


def is_first_position(reduction: Node, axis: str) -> bool:
    """Whether it is `amin(where(condition, index(axis), size(axis)))`.

    That needs no mask: a lane past the row's end gives the size or more, and the others the size or less.
    """
    if reduction.op != "amin" or reduction.args[0].op != "where":
        return False
    _, index, size = reduction.args[0].args
    is_index = index.op == "index" and index.value == f"index_{axis}"
    return is_index and size.op == "scalar" and size.value == f"size_{axis}"
