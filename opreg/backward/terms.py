"""Tidy the terms that the chain rule gives, as one does by hand: collect their numbers and their masks.

Only *adjoints* are touched: nodes that depend on an incoming gradient, and are linear in it. The formula's
own nodes stay as they are, so that a backward op recomputes exactly what the forward had.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from opreg.backward.tracing import Tracer
from opreg.functions import FUNCTIONS, Function
from opreg.ir import Node
from opreg.ir.values import Element

Term = tuple[float, Node]  # a number, and the node that it multiplies

_HALVING = {"div": 2, "mul": 0.5}  # what the second operand is multiplied by to halve the result


class Mask(NamedTuple):
    """An adjoint is 0 unless `condition` is equal to `keeps`."""

    condition: Node
    keeps: bool = True


class Terms(Tracer):
    def __init__(self) -> None:
        super().__init__()
        self.adjoints: set[Node] = set()

    def _shared(self, node: Node) -> Node:
        shared = super()._shared(node)
        if not self.adjoints.isdisjoint(shared.args):
            self.adjoints.add(shared)
        return shared

    def of(self, name: str, *args: Element) -> Node:
        """A call of a function, on nodes that may stand for literals and wholes."""
        elements = [self.element(arg) if isinstance(arg, Node) else arg for arg in args]
        return self.lifted(self.call(FUNCTIONS[name], elements))

    def call(self, function: Function, args: Sequence[Element]) -> Element:
        if function.name == "bitwise_and" and args[0] is False:  # a derivative's test of a literal
            return False
        if self.adjoints.isdisjoint(args):
            return super().call(function, args)
        nodes = [*map(self.lifted, args)]
        match function.name, nodes:
            case "neg", [x]:
                return self.times(-1, x)
            case "mul", [a, b]:
                return self._product(a, b)
            case "div", [a, b] if a in self.adjoints:
                return self._quotient(a, b)
            case "sub", [a, b] if self.adjoints.issuperset(nodes):
                return self.total([a, self.times(-1, b)]) or 0
            case "where", [condition, a, b] if is_zero(b):
                return self.masked(a, [Mask(condition)])
            case "where", [condition, a, b] if is_zero(a):
                return self.masked(b, [Mask(condition, keeps=False)])
        return super().call(function, args)

    def term(self, node: Node, factor: float = 1) -> Term:
        """`factor * node`, with the node's own sign and number taken out."""
        if node.op == "neg" and node.dtype == "float32":
            return self.term(node.args[0], -factor)
        if node.op == "mul" and node in self.adjoints and _is_factor(node.args[1]):
            return self.term(node.args[0], factor * node.args[1].value)
        if node in self.adjoints and _is_halved_by_its_root(node):
            return factor / 2, self.node(node.op, "float32", [node.args[0], node.args[1].args[0]])
        return factor, node

    def times(self, factor: float, node: Node) -> Node:
        """The number goes last, and the sign outermost."""
        factor, node = self.term(node, factor)
        size = abs(factor)
        if size == 0.5 and node.op in _HALVING and node.args[1].op in ("sqrt", "rsqrt"):
            # A root is far from both ends of the range, but a result that is yet to be halved can overflow.
            scaled = self.node("mul", "float32", [node.args[1], self.lifted(_HALVING[node.op])])
            node = self.node(node.op, "float32", [node.args[0], scaled])
        elif size != 1:
            literal = int(size) if size in range(1024) else size  # 2 reads better than 2.0
            node = self.node("mul", "float32", [node, self.lifted(literal)])
        return self.node("neg", "float32", [node]) if factor < 0 else node

    def total(self, nodes: Iterable[Node]) -> Node | None:
        """None if they cancel."""
        factors: dict[Node, float] = {}
        for factor, node in map(self.term, nodes):
            factors[node] = factors.get(node, 0) + factor
        terms = [(factor, node) for node, factor in factors.items() if factor]
        for first, second in combinations(terms, 2):
            if both := self._as_one(first, second):
                others = [self.times(*term) for term in terms if term not in (first, second)]
                return self.total([both, *others])
        result = None
        for factor, node in sorted(terms, key=lambda term: term[0] < 0):
            if result is None:
                result = self.times(factor, node)
            else:
                op = "add" if factor > 0 else "sub"
                result = self.node(op, "float32", [result, self.times(abs(factor), node)])
        return result

    def unmasked(self, node: Node) -> tuple[Node, list[Mask]]:
        """What is within its masks, and those."""
        factor, node = self.term(node)
        masks = []
        while node.op == "where" and any(map(is_zero, node.args[1:])):
            condition, chosen, other = node.args
            masks.append(Mask(condition, keeps=is_zero(other)))
            factor, node = self.term(chosen if is_zero(other) else other, factor)
        return self.times(factor, node), masks

    def masked(self, node: Node, masks: Sequence[Mask]) -> Node:
        """The mask with the most axes goes outermost, where the scheduler can skip by it."""
        node, inner = self.unmasked(node)
        factor, node = self.term(node)
        in_order = sorted(dict.fromkeys([*masks, *inner]), key=lambda mask: -len(mask.condition.along))
        for condition, keeps in reversed(in_order):
            if condition.op != "const":
                branches = [node, self.lifted(0)] if keeps else [self.lifted(0), node]
                node = self.node("where", "float32", [condition, *branches])
            elif condition.value != keeps:
                return self.lifted(0)
        return self.times(factor, node)

    def _product(self, a: Node, b: Node) -> Node:
        """The adjoint comes first."""
        if a not in self.adjoints:
            a, b = b, a
        if _is_factor(b):
            return self.times(b.value, a)
        factor, a = self.term(a)
        factor, b = self.term(b, factor)
        return self.times(factor, self.node("mul", "float32", [a, b]))

    def _quotient(self, a: Node, b: Node) -> Node:
        factor, a = self.term(a)
        if _is_factor(b) and abs(b.value) == abs(factor):  # as in `30 * tanh(x / 30)`
            return self.times(factor / b.value, a)
        if a.op == "sum" and b.op == "size" and a.over == set(b.value):
            return self.times(factor, self.node("mean", "float32", a.args, a.over))
        return self.times(factor, self.node("div", "float32", [a, b]))

    def _as_one(self, first: Term, second: Term) -> Node | None:
        """Two sums along the same axes, two products of the same values, or the branches of one condition."""
        (p, a), (q, b) = first, second
        if a.op == b.op == "sum" and a.over == b.over:
            inner = self.total([self.times(p, a.args[0]), self.times(q, b.args[0])])
            return inner and self.node("sum", "float32", [inner], a.over)
        if a.op == b.op == "mul":
            (a_number, a_values), (b_number, b_values) = self._factors(a), self._factors(b)
            number = p * a_number + q * b_number
            if a_values == b_values and number:
                return self.times(number, a) if a_number == 1 else self.times(number / b_number, b)
        if a.op == b.op == "where" and a.args[0] is b.args[0]:
            branches = [
                self.total(self.times(factor, x) for factor, x in ((p, left), (q, right)) if not is_zero(x))
                for left, right in zip(a.args[1:], b.args[1:], strict=True)
            ]
            if branches[0] is branches[1]:
                return branches[0]
            return self.node("where", "float32", [a.args[0], *(x or self.lifted(0) for x in branches)])
        return None

    def _factors(self, product: Node) -> tuple[float, Counter[Node]]:
        """Of `grad * (0.5 * x) * x`: 0.5, and `grad` once and `x` twice."""
        factors: list[Node] = []
        while product.op == "mul" and product in self.adjoints:
            product, other = product.args
            factors += other.args if other.op == "mul" else [other]
        number = math.prod(factor.value for factor in factors if _is_factor(factor))
        return number, Counter([product, *(factor for factor in factors if not _is_factor(factor))])


def is_zero(node: Node) -> bool:
    return node.op == "const" and node.value == 0


def _is_factor(node: Node) -> bool:
    return node.op == "const" and math.isfinite(node.value) and node.value != 0


def _is_halved_by_its_root(node: Node) -> bool:
    if node.op not in _HALVING or node.args[1].op != "mul":
        return False
    root, number = node.args[1].args
    return root.op in ("sqrt", "rsqrt") and number.op == "const" and number.value == _HALVING[node.op]
