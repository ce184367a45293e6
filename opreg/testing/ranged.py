"""Draw an input that has a `range`, such as an index: both ends, repeats or none, and values to ignore."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from opreg.dtypes import INTEGER_RANGES, Array, DType, float_info
from opreg.ir import SCATTERS, Node
from opreg.op import Op
from opreg.runtime.dispatch import Plan
from opreg.testing.frame import Frame


def fill(op: Op, plan: Plan, name: str, array: Array, limits: tuple[float, float], rng: Generator) -> None:
    declared = op.spec.inputs[name]
    if array.dtype.name not in INTEGER_RANGES:
        array[...] = _floats_within(*limits, array, rng)
    elif declared.unique:
        _fill_unique(op, plan, name, array, integer_ends(*limits, array.dtype.name), rng)
    else:
        array[...] = _integers(*integer_ends(*limits, array.dtype.name), array.size, rng).reshape(array.shape)
        for attribute in _sentinels(op, name):
            array[rng.random(array.shape) < 0.2] = plan.scalars[attribute]
    if declared.sorted and array.ndim:
        array[...] = np.sort(array)


def integer_ends(low: float, high: float, dtype: DType) -> tuple[int, int]:
    """The first and the last."""
    lowest, highest = INTEGER_RANGES[dtype]
    return math.ceil(max(low, lowest)), math.ceil(min(high, highest + 1)) - 1


def count_unique(op: Op, name: str, extents: Mapping[str, int]) -> int:
    """How many elements of a `unique` input must all differ."""
    operand = next(operand for operand in op.signature.inputs if operand.name == name)
    own = set(operand.axes) - _row_picking_axes(op, name)
    return len(operand.ports) * math.prod(n for axis, n in extents.items() if axis.partition("-")[0] in own)


def _nodes(op: Op) -> list[Node]:
    return [node for variant in op.variants if variant.formula for node in variant.formula.nodes]


def _row_picking_axes(op: Op, name: str) -> frozenset[str]:
    """Those of an index that its scatters' results have too. Along them, equal indices do not meet."""
    scatters = [node for node in _nodes(op) if node.op in SCATTERS and node.args[1].value == name]
    kept = [node.args[1].along & node.along.difference(node.at) for node in scatters]
    return frozenset.intersection(*kept) if kept else frozenset()


def _sentinels(op: Op, name: str) -> list[str]:
    """The attributes that an index is tested against, as a target is against `ignore_index`."""
    if op.forms.isdisjoint(["gather", "scatter"]):
        return []
    found = []
    for node in _nodes(op):
        sides = {side.args[0].value if side.op == "cast" else side.value for side in node.args}
        if node.op == "eq" and name in sides:
            found += [attribute.name for attribute in op.signature.attrs if attribute.name in sides]
    return list(dict.fromkeys(found))


def _integers(first: int, last: int, count: int, rng: Generator) -> Array:
    values = rng.integers(first, last, count, endpoint=True)
    marked = [last, first, min(max(0, first), last), last]  # both ends, 0 and a repeat
    if count < len(marked):  # a lone count of rows must not always be the greatest
        return np.where(rng.random(count) < 0.4, rng.choice(marked, count), values)
    values[: len(marked)] = marked
    return values


def _fill_unique(op: Op, plan: Plan, name: str, array: Array, ends: tuple[int, int], rng: Generator) -> None:
    if not (apart := _row_picking_axes(op, name)):
        array[...] = _unique_integers(*ends, array.size, rng).reshape(array.shape)
        return
    frame = Frame(op, plan)
    (lined_up,) = frame.ports(next(o for o in op.signature.inputs if o.name == name), array).values()
    outer = frame.positions(apart)
    rows = np.moveaxis(lined_up, outer, range(len(outer)))
    row = _unique_integers(*ends, math.prod(rows.shape[len(outer) :]), rng).reshape(rows.shape[len(outer) :])
    # Each row is the same one, turned by another amount.
    least, count = max(ends[0], 0), max(ends[1] + 1 - max(ends[0], 0), 1)
    turns = rng.integers(count, size=(*rows.shape[: len(outer)], *[1] * row.ndim))
    turns.flat[0] = 0
    rows[...] = np.where(row < 0, row, least + (row - least + turns) % count)


def _unique_integers(first: int, last: int, count: int, rng: Generator) -> Array:
    """Both ends are among them. Negative ones may repeat, and fill the places that are left."""
    least = max(first, 0)
    ends = list(dict.fromkeys([last, least])) if least <= last else []
    wanted = count - count // 4 if first < 0 else count
    between = max(last - least - 1, 0)
    inner = least + 1 + rng.choice(between, min(max(wanted - len(ends), 0), between), replace=False)
    values = np.concatenate([np.array(ends, np.int64), inner.astype(np.int64)])[:wanted]
    if first < 0:
        negative = rng.integers(first, min(last, -1), count - len(values), endpoint=True)
        values = np.concatenate([values, negative])
    return rng.permutation(values)


def _floats_within(low: float, high: float, like: Array, rng: Generator) -> Array:
    largest = float(float_info(like.dtype).max)
    drawn = np.asarray(rng.uniform(max(low, -largest), min(high, largest), like.shape)).astype(like.dtype)
    rounded = drawn.astype(float)
    return np.where((low <= rounded) & (rounded < high), drawn, np.median(rounded).astype(like.dtype))
