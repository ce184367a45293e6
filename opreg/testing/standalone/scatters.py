"""Keep a case's `scatter` from writing one place twice, since either write may then win."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opreg.ir import Node
from opreg.op import Op, Variant
from opreg.testing.case import Case
from opreg.testing.frame import Frame
from opreg.testing.sketch import Sketch
from opreg.testing.standalone import support
from opreg.testing.values import declared_range

_ROOM = 4  # places for each index, so that most stay untouched
_MOST_CHOICES = 2**22  # of an index; among more, few are drawn twice anyway


def with_room(op: Op, variant: Variant, sketch: Sketch) -> Sketch:
    """With longer axes where a scatter writes, and in the tables from which its indices come."""
    extents = sketch.axis_extents(op.signature)
    grown = dict(extents)
    for scatter, feeding in _scatters(variant):
        index = scatter.args[1]
        own = index.along - _apart(scatter)
        count = math.prod(n for axis, n in extents.items() if axis.partition("-")[0] in own)
        for axis in (axis for node in (scatter, *feeding) for axis in node.at if axis in extents):
            if count > 1 and axis not in own and not (index.op == "load" and count <= extents[axis]):
                grown[axis] = max(grown[axis], _ROOM * count)
    return sketch if grown == extents else replace(sketch, extents=tuple(grown.values()))


def without_repeats(case: Case, name: str, drawn: support.Input) -> support.Input:
    """An integer input, whose values differ if a scatter's indices come from it or if the spec says so."""
    op, apart = case.op, []
    for scatter, feeding in _scatters(case.variant):
        if any(node.op == "load" and op.port_tensors[node.value] == name for node in feeding):
            apart.append(_apart(scatter))
            places = case.plan.extents.get(scatter.at[0])
            # So many neighbouring values still differ after a `%`.
            if places and not declared_range(op, name):
                drawn = drawn._replace(low=places // 2, high=places // 2 + places)
            elif places and drawn.low >= 0 and any(node.op in ("remainder", "fmod") for node in feeding):
                drawn = drawn._replace(low=max(drawn.low, drawn.high - places))
    if not apart and not op.spec.inputs[name].unique:
        return drawn
    dims = tuple(_dims_within_row(case, name, frozenset.intersection(*apart) if apart else frozenset()))
    count, choices = math.prod(drawn.shape[dim] for dim in dims), drawn.high - drawn.low
    has_enough = count <= choices or drawn.low < 0
    return drawn._replace(unique_along=dims) if has_enough and choices <= _MOST_CHOICES else drawn


def _scatters(variant: Variant) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    """Each with the nodes from which its index is worked out. Those of a top-k differ anyway."""
    graph = variant.formula or variant.graph
    for node in graph.nodes:
        if node.op == "scatter":
            feeding = graph.needed_for([node.args[1]])
            if not any(each.over for each in feeding):
                yield node, feeding


def _apart(scatter: Node) -> frozenset[str]:
    """The axes of its index that its result has too. Along them, equal indices do not meet."""
    return scatter.args[1].along & scatter.along.difference(scatter.at)


def _dims_within_row(case: Case, name: str, apart: frozenset[str]) -> Iterator[int]:
    frame = Frame(case.op, case.plan)
    operand = next(operand for operand in case.op.signature.inputs if operand.name == name)
    first_row = [slice(1) if k in frame.positions(apart) else slice(None) for k in range(len(frame.axes))]
    for dim, coordinates in enumerate(np.indices(case.plan.tensors[name].shape)):
        if any(port[tuple(first_row)].any() for port in frame.ports(operand, coordinates).values()):
            yield dim
