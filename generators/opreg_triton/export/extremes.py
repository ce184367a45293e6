"""Maxima, minima and rounding in a kernel that reduces rows, without guards that could never act.

The general helpers take some thirty lines, of which the quantisation of a row needs few.
"""

from abc import abstractmethod

from opreg.dtypes import INTEGERS
from opreg.emit.forms import Form, Text
from opreg.ir import Node
from opreg_triton.export.helpers import UNGUARDED
from opreg_triton.walker import StageWalker

_CLAMP = Form("tl.clamp({0}, {1}, {2}, propagate_nan=tl.PropagateNan.ALL)")
_LARGEST_BOUND = 2**21  # well within the range in which `round_small` is exact


class ExtremeWalker(StageWalker):
    @abstractmethod
    def spans_row(self, node: Node) -> bool:
        """Whether a value has the tile's columns, and those are reduced. On Ascend there are several."""

    def form(self, node: Node) -> Form:
        if node.dtype != "float32" or not self.spans_row(node):
            return super().form(node)
        if node.op in UNGUARDED:
            return self.helper(UNGUARDED[node.op], 2)
        if node.op == "round" and self._becomes_small_integer(node, _clamps_before(node)):
            return self.helper("round_small", 1)
        return super().form(node)

    def extreme(self, reduction: Node) -> str:
        if reduction.reduces and reduction.dtype == "float32" and self.spans_row(reduction.args[0]):
            return self.combiner(reduction)
        return super().extreme(reduction)

    def expression(self, node: Node) -> Text:
        if self._is_two_sided(node):
            lower, high = node.args
            operands = [self.typed(lower.args[0]), self.text(lower.args[1]), self.text(high)]
            return _CLAMP.spell(node, operands, "")
        if not self._bounds_a_result(node):
            return super().expression(node)
        # The comparison is false for NaN, which therefore stays.
        value, bound = self.value(node.args[0]), self.literal(node.args[1])
        sign = "<" if node.op == "maximum" else ">"
        return Text(f"tl.where({value} {sign} {bound}, {bound}, {value})")

    def define(self, node: Node, value: Text) -> list[str]:
        if any(map(self._is_two_sided, self.stage.graph.readers(node))):
            return []  # the clamp has its operands
        return super().define(node, value)

    def _is_two_sided(self, node: Node) -> bool:
        """Whether it completes a clamp on the way to an integer, and nothing else needs the other half."""
        if node.op != "minimum" or node.dtype != "float32" or not self.spans_row(node) or not _is_clamp(node):
            return False
        lower, high = node.args
        if lower.op != "maximum" or not _is_clamp(lower) or self.stage.graph.uses[lower] > 1:
            return False
        return lower.args[1].value < high.value and self._becomes_small_integer(node, frozenset(UNGUARDED))

    def _bounds_a_result(self, node: Node) -> bool:
        """As in `maximum(amax(x, H), 1e-12)`. A bound of 0 would have to order the two zeros."""
        if node.op not in UNGUARDED or node.dtype != "float32" or self.spans_row(node):
            return False
        value, bound = node.args
        if bound.op != "const" or not 2.0**-126 <= abs(bound.value) < 2.0**127:
            return False
        follows_a_row = any(
            each.reduces and self.spans_row(each.args[0]) for each in self.stage.graph.needed_for([value])
        )
        return follows_a_row and self.value(value).isidentifier()

    def _becomes_small_integer(self, node: Node, clamps: frozenset[str]) -> bool:
        """Whether every use is clamped at both ends and ends as an integer, which has no -0."""
        graph, is_clamped = self.stage.graph, clamps == UNGUARDED.keys()
        for port, stored in graph.stores.items():
            dtypes = self.dtypes_of(port)
            if stored is node and not (is_clamped and dtypes and dtypes <= set(INTEGERS)):
                return False
        for reader in graph.readers(node):
            if _is_clamp(reader):
                is_small = self._becomes_small_integer(reader, clamps | {reader.op})
            else:
                is_small = is_clamped and reader.op == "cast" and reader.dtype in INTEGERS
            if not is_small:
                return False
        return node not in graph.carried.values()


def _is_clamp(node: Node) -> bool:
    return node.op in UNGUARDED and node.args[1].op == "const" and abs(node.args[1].value) <= _LARGEST_BOUND


def _clamps_before(node: Node) -> frozenset[str]:
    """Of `maximum` and `minimum`, those that have just bounded its operand."""
    operand = node.args[0]
    return _clamps_before(operand) | {operand.op} if _is_clamp(operand) else frozenset()
