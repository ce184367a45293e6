"""Which nested axes of a product may be filled up with zeros by its function, with no change to a result."""

import math

from opreg.ir import Graph, Node
from opreg.runtime.dispatch import Dim, Signature, Step
from opreg_triton.export.dense import shapes_of


def can_widen(signature: Signature, step: Step, graph: Graph, axis: str) -> bool:
    """`axis` is the spec's. The step may walk it a second time, under a twin's name."""
    accesses = (*step.reads, *step.writes)
    names = {axis, *(twin for access in accesses for own, twin in access.renamed if own == axis)}
    if any(axis in access.subscripts for access in accesses):
        return False
    if any(node.along & names for node in graph.leaves("index")):
        return False
    plain = shapes_of(signature, step)
    tensors = [operand for operand in (*signature.inputs, *signature.outputs) if axis in operand.axes]
    used = {access.source for access in accesses}
    holding = [operand.name for operand in tensors if used.intersection(operand.ports)]
    holding += [temporary.name for temporary in step.temporaries if axis in temporary.axes]
    if not all(name in plain and _ends_in(plain[name], axis) for name in holding):
        return False
    reductions = [node for node in graph.nodes if node.over & names]
    return all(node.op == "dot" and all(_stays_zero(arg, names) for arg in node.args) for node in reductions)


def _ends_in(shape: tuple[Dim, ...], axis: str) -> bool:
    return shape[-1].factors == (axis,) and not any(axis in dim.axes for dim in shape[:-1])


def _stays_zero(node: Node, axes: set[str]) -> bool:
    """In the added lanes. A row that is gathered from outside its table is NaN, and so are its products."""
    if node.op == "const":
        return node.value == 0 or math.isnan(node.value)
    if node.op == "load":
        return bool(node.along & axes)
    if node.op == "where":
        return not node.args[0].along & axes and all(_stays_zero(arg, axes) for arg in node.args[1:])
    return node.op == "cast" and _stays_zero(node.args[0], axes)
