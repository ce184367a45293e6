"""Products and other reductions, with the padding that a tile's tail needs."""

import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from opreg.emit.forms import Binding, Text
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.schedule import identity
from opreg_triton.cube.axes import as_product, tiled_axes
from opreg_triton.cube.branches import is_left_by_cube
from opreg_triton.cube.values import ValueWalker, taken_as


class ReductionWalker(ValueWalker):
    is_edge = ""  # in a loop that has one: the variable that says whether this trip needs its masks
    parts: Mapping[Node, str] = MappingProxyType({})  # under an `if`: the accumulator of each product there
    padded_scores: frozenset[Node] = frozenset()  # those that this trip has made -inf past the row's end
    takes_empty_nested_axes = True

    def compute(self, node: Node) -> list[str]:
        if not node.reduces:
            return super().compute(node)
        lines = self._padding_scores(node)
        return lines + self.define(node, self._unless_empty(node, Text(self._of_tile(node))))

    def accumulator(self, reduction: Node) -> str:
        return self.parts.get(reduction) or self.name(reduction)

    def start(self, reduction: Node) -> list[str]:
        return [f"{self.name(reduction)} = {self.filled(reduction)}"]

    def start_carried(self, leaf: Node) -> list[str]:
        return self.start(leaf)

    def fold(self, reduction: Node) -> list[str]:
        running = self.accumulator(reduction)
        if reduction.op == "dot" and as_product(self.axes, reduction):
            return [f"{running} = {self._product(reduction, running)}"]
        if reduction.op in ("sum", "dot"):
            return [f"{running} += {self._of_tile(reduction)}"]
        return [f"{running} = {self.extreme(reduction)}({running}, {self._of_tile(reduction)})"]

    def finish(self, reduction: Node) -> list[str]:
        return []  # a fold has already reduced its tile

    def at_edges(self, lines: Sequence[str]) -> list[str]:
        return [f"if {self.is_edge}:", *indented(lines)] if self.is_edge else list(lines)

    def filled(self, node: Node) -> str:
        return self.full(self.shape_of(node), self.identity(node), self.type_name(node))

    def _unless_empty(self, node: Node, value: Text) -> Text:
        """Ascend's cube skips a product along an empty axis, and leaves its result as it was."""
        product = as_product(self.axes, node) if node.op == "dot" else None
        if not product or product[2] not in self.axes.nested or not self.takes_empty_nested_axes:
            return value
        return Text(
            f"{value.code} if {self.axes.any_of(product[2])} else {self.filled(node)}", Binding.CHOICE
        )

    def _of_tile(self, node: Node) -> str:
        if node.op == "dot" and as_product(self.axes, node):
            return self._product(node)
        summed = tiled_axes(self.axes, node.over)
        if not summed:  # the loop takes one element a trip
            term = self.value(node.args[0])
            return self.calling("paced", term).code if node.args[0].op == "load" else term
        shape = self.shape(node.along | node.over)
        operands = [self._padded(node, arg, shape) for arg in node.args]
        value = operands[0].code
        if node.op == "dot":
            value = " * ".join(operand.within(Binding.PREFIX) for operand in operands)
        if node.op in ("sum", "dot"):
            return f"tl.sum({value}, {shape.index(summed[0])})"
        return f"tl.reduce({value}, {shape.index(summed[0])}, {self.combiner(node)})"

    def _product(self, dot: Node, onto: str = "") -> str:
        product = as_product(self.axes, dot)
        assert product
        left, right, summed = product
        arguments = []
        for operand, position in ((left, 1), (right, 0)):
            text = self._padded(dot, operand, self.shape_of(operand))
            if not self.is_raw(operand):
                text = Text(f"{text.within(Binding.ATOM)}.to({self.matrix_type(dot)})")
            is_upright = self.shape_of(operand)[position] == summed
            arguments.append(text.code if is_upright else f"tl.trans({text.code})")
        if onto:
            arguments.append(onto)
        if dot.value == "int8":
            arguments.append("out_dtype=tl.int32")
        elif any(taken_as(dot, variant) == "float32" for variant in self.family.variants):
            arguments.append('input_precision="ieee"')
        return f"tl.dot({', '.join(arguments)})"

    def _padded(self, reduction: Node, operand: Node, shape: Sequence[str]) -> Text:
        """With the identity past the axis's end. Both sides of a product need that, since 0 * NaN is NaN."""
        (axis,) = tiled_axes(self.axes, reduction.over)
        text = self.lined_up(self.typed(operand), self.shape_of(operand), shape)
        if axis in operand.along and self._past_the_end(operand, axis) == identity(reduction):
            return text
        return Text(f"tl.where({self._before_the_end(axis, shape)}, {text.code}, {self.identity(reduction)})")

    def _before_the_end(self, axis: str, shape: Sequence[str]) -> str:
        comparison = self.calling("less", self.index_of(axis), self.axes.extent(axis))
        return self.lined_up(comparison, [axis], shape).code

    def _padding_scores(self, peak: Node) -> list[str]:
        """Scores of -inf past the row's end give weights of 0 there, so one mask serves the whole trip."""
        scores = peak.args[0]
        if peak.op != "amax" or peak.dtype != "float32" or self.axes.depth not in scores.along:
            return []
        if self.text(scores).code != self.name(scores):
            return []
        self.padded_scores |= {scores}
        name, is_inside = self.name(scores), self._before_the_end(self.axes.depth, self.shape_of(scores))
        padding = [f'{name} = tl.where({is_inside}, {name}, float("-inf"))']
        return padding if is_left_by_cube(scores) else self.at_edges(padding)

    def _past_the_end(self, node: Node, axis: str) -> float | None:
        """A value's padding, where that is known."""
        if node.op == "const":
            return float(node.value)
        if node in self.padded_scores:
            return -math.inf if axis == self.axes.depth else None
        if node.op == "load":
            return 0 if axis in node.along and not self.default(node) else None
        if node.op == "exp" and node.args[0].op == "sub":
            scores, shift = node.args[0].args
            is_online = self.stage.graph.derives_from(shift, "carried")
            return 0 if is_online and self._past_the_end(scores, axis) == -math.inf else None
        zeros = {"cast": node.args, "mul": node.args, "where": node.args[1:]}.get(node.op)
        return 0 if zeros and all(self._past_the_end(arg, axis) == 0 for arg in zeros) else None
