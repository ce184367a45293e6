"""Write the loads whose subscript is an axis's index plus a shift, which Ascend moves in one piece."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import reduce

from opreg.dtypes import ITEMSIZE
from opreg.emit.forms import all_of
from opreg.ir import Graph, Node
from opreg.op import Op, StepGraphs
from opreg.schedule import Let
from opreg_triton.nests.kernels import NestWalker
from opreg_triton.nests.subscripts import is_shift
from opreg_triton.support._axes import Axis

_SAFE_GAP = 32  # bytes, before a load's first lane. See `fn.load_behind`


class ShiftWalker(NestWalker):
    """For a graph that has been through `with_shifts`."""

    def masking(self, load: Node) -> list[str]:
        return [*super().masking(load), *(f"{name} = {mask}" for name, mask in self._starts(load).values())]

    def gated(self, let: Let, mask: str) -> str:
        """`lanes.from_zero` knows of no gate."""
        return self.unfolded(let.node, mask) if self._shifts(let.node) else super().gated(let, mask)

    def position(self, node: Node, axis: Axis) -> str:
        position = super().position(node, axis)
        if axis in self._shifts(node):
            return f"{self.lanes_helpers}reachable({position}, {axis.extent})"
        return position

    def limits(self, node: Node) -> list[str]:
        starts = {limit: name for limit, (name, _) in self._starts(node).items()}
        return [
            *(starts.get(end, end) for end in self._ends(node)),
            *super().limits(node),
            *self.bounds_tests(node),
        ]

    def bounds_tests(self, node: Node) -> list[str]:
        """Masks for the subscripts that are clamped, which need none where every table has a row."""
        return []

    def masked_along(self, load: Node) -> frozenset[str]:
        """A shift's own limits stand for its index's.

        That mask could end before they start, and Ascend would then move a negative number of elements.
        """
        return load.along.difference(*(at.args[0].along for at in self._shifts(load).values()))

    def load_statements(self, let: Let) -> list[str]:
        node = let.node
        behind = {axis: self.value(at) for axis, at in self._shifts(node).items() if self.is_far(node, at)}
        if not behind:
            return super().load_statements(let)
        port, access = node.value, self.access(node.value)
        row, in_row = (self.names.of((name, node), name) for name in ("row_start", "in_row"))
        # Apart, since the offsets of a row may be int64, which Ascend would add to a tile lane by lane.
        positions = {axis: self.position(node, axis) for axis in self.by_axis(node)}
        along = self.offsets(port, {axis: positions.pop(axis) for axis in behind}, [])
        across = self.offsets(port, positions, self.of(self.stage.graph.space.strided_axes(port)))
        tests = []
        for axis, at in behind.items():
            tests += [self.calling("at_most", "0", at), self.calling("less", at, axis.extent)]
        earliest = reduce("tl.minimum({}, {})".format, behind.values())
        arguments = ", ".join([row, along, self.gated(let, access.mask), in_row, earliest])
        return [
            f"{row} = {' + '.join(filter(None, [access.pointer, across]))}",
            f"{in_row} = {all_of(tests).code}",
            f"{self.name(node)} = {self.functions}load_behind({arguments}){self.conversion(node)}",
        ]

    def is_far(self, load: Node, subscript: Node) -> bool:
        return _is_far_behind(subscript, self.dtypes_of(load.value), self.op)

    def _shifts(self, node: Node) -> dict[Axis, Node]:
        """Those of a load that Ascend moves in one piece."""
        if node.op != "load" or self.picks:
            return {}
        return {axis: at for axis, at in self.by_axis(node).items() if is_shift(at)}

    def _ends(self, node: Node) -> list[str]:
        """Two masks for each shift, which nothing has clamped."""
        subscripts = self.by_axis(node) if node.op == "load" else {}
        shifts = [(self.value(at), axis.extent) for axis, at in subscripts.items() if is_shift(at)]
        return [end for at, extent in shifts for end in (f"{at} >= 0", f"{at} < {extent}")]

    def _starts(self, node: Node) -> dict[str, tuple[str, str]]:
        """By a shift's lower limit, a variable to stand for it and its value, which heeds the other masks."""
        starts = {}
        for axis, shift in self._shifts(node).items():
            masks = self.comparisons(self.of(self.masked_along(node))) + self._ends(node)
            masks += self.bounds_tests(node)
            at, helpers = self.value(shift), self.lanes_helpers
            others = [mask for mask in masks if mask not in (f"{at} >= 0", f"{at} < {axis.extent}")]
            if others:
                is_open = " & ".join(f"{helpers}if_scalar({mask})" for mask in others)
                name = self.names.of(("start", node, axis), "has_begun")
                starts[f"{at} >= 0"] = name, f"{helpers}from_zero({at}, {is_open})"
        return starts


def may_load_far_behind(op: Op, step: StepGraphs, graph: Graph) -> bool:
    """Whether a step's kernels may call `fn.load_behind`, in any of the variants that could share them."""
    return any(
        _is_far_behind(at, {step.dtype_of(load.value, variant) for variant in step.graphs}, op)
        for load in graph.leaves("load")
        for at in filter(is_shift, load.args)
    )


def _is_far_behind(subscript: Node, dtypes: Iterable[str], op: Op) -> bool:
    widest = max(ITEMSIZE[dtype] for dtype in dtypes)
    longest_gap = 0 if widest == 8 else _SAFE_GAP // widest
    return _least(subscript.args[1], dict(op.signature.bounds)) < -longest_gap


def _least(shift: Node, bounds: Mapping[str, int]) -> float:
    """Over all calls, by the axes' greatest extents. It is -inf if a tensor or an attribute bears on it."""
    factors = _factors(shift)
    if factors is None:
        return -math.inf
    for name, factor in list(factors.items()):
        if name.startswith("index_") and factor < 0:  # at most its axis's size, less one
            factors.update({name: -factor, name.replace("index_", "size_", 1): factor, "": -factor})
    least: float = factors.pop("", 0)
    for name, factor in factors.items():
        if factor < 0:
            least += factor * bounds.get(name.removeprefix("size_"), math.inf)
    return least


def _factors(node: Node) -> Counter[str] | None:
    """A sum of multiples of indices and sizes, by their names. Its constant has the empty name."""
    if node.op == "const":
        return Counter({"": node.value})
    if node.op == "index" or (node.op == "scalar" and node.value.startswith("size_")):
        return Counter({node.value: 1})
    if node.op not in ("add", "sub", "mul"):
        return None
    first, second = map(_factors, node.args)
    if first is None or second is None:
        return None
    if node.op == "add":
        first.update(second)
    elif node.op == "sub":
        first.subtract(second)
    else:
        constant, other = (first, second) if first.keys() == {""} else (second, first)
        if constant.keys() != {""}:
            return None
        return Counter({name: factor * constant[""] for name, factor in other.items()})
    return first
