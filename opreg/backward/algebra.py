"""Tidy what the chain rule gives, as one does by hand: collect factors, and leave out sums that are known.

Only *adjoints* are touched: nodes that depend on an incoming gradient, and are linear in it. The formula's
own nodes stay as they are, so that a backward op recomputes exactly what the forward had.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from opreg.backward.tracing import Tracer
from opreg.functions import FUNCTIONS, Function
from opreg.ir import Node
from opreg.ir.values import Element

Axes = frozenset[str]
Term = tuple[float, Node]  # a node, and the number that multiplies it


class Mask(NamedTuple):
    """An adjoint is 0 unless `condition` is equal to `keeps`."""

    condition: Node
    keeps: bool = True


class Algebra(Tracer):
    def __init__(self) -> None:
        super().__init__()
        self.adjoints: set[Node] = set()
        self.one_hot: dict[Node, str] = {}  # conditions that hold at one position of an axis
        self.hints: dict[Node, str] = {}  # names for nodes that turn out to need one
        self.outputs: dict[Node, Node] = {}  # the value of a float output, with what its tensor holds
        self.forward_nodes: tuple[Node, ...] = ()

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
        if self.adjoints.isdisjoint(args):
            return super().call(function, args)
        nodes = [*map(self.lifted, args)]
        match function.name, nodes:
            case "neg", [x]:
                return self.scaled(*self.term(x, -1))
            case "mul", [a, b]:
                return self._product(a, b)
            case "div", [a, b] if a in self.adjoints:
                return self._quotient(a, b)
            case "sub", [a, b] if self.adjoints.issuperset(nodes):
                return self.total([a, self.of("neg", b)]) or 0
            case "where", [condition, a, b] if _is_zero(a) or _is_zero(b):
                return self.masked(b if _is_zero(a) else a, [Mask(condition, keeps=_is_zero(b))])
            case "sum", [x]:
                over = self.over
                total = self.summed(x, over)
                self.over = over
                return total or 0
        return super().call(function, args)

    def total(self, nodes: Iterable[Node]) -> Node | None:
        """None if they cancel."""
        factors: dict[Node, float] = {}
        for factor, node in map(self.term, nodes):
            factors[node] = factors.get(node, 0) + factor
        terms = [(factor, node) for node, factor in factors.items() if factor]
        for first, second in combinations(terms, 2):
            if both := self._as_one(first, second):
                others = [self.scaled(*term) for term in terms if term not in (first, second)]
                return self.total([both, *others])
        result = None
        for factor, node in sorted(terms, key=lambda term: term[0] < 0):
            if result is None:
                result = self.scaled(factor, node)
            else:
                op = "add" if factor > 0 else "sub"
                result = self.node(op, "float32", [result, self.scaled(abs(factor), node)])
        return result

    def unmasked(self, node: Node) -> tuple[Node, list[Mask]]:
        """What is within its masks, and those."""
        factor, node = self.term(node)
        masks = []
        while node.op == "where" and any(map(_is_zero, node.args[1:])):
            masks.append(Mask(node.args[0], keeps=_is_zero(node.args[2])))
            factor, node = self.term(node.args[1 if masks[-1].keeps else 2], factor)
        return self.scaled(factor, node), masks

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
        return self.scaled(factor, node)

    def summed(self, node: Node, axes: Axes) -> Node | None:
        """The sum along axes that the node need not vary along. None if it is zero."""
        if not axes:
            return node
        terms = self._addends(node)
        known = [self._known_sum(term, axes) for _, term in terms]
        if not any(known):
            factor, rest = self.term(node)
            return self.scaled(factor, self._plain_sum(rest, axes))
        pairs = list(zip(terms, known, strict=True))
        parts = [self.scaled(*self.term(k, factor)) for (factor, _), k in pairs if k and k.op != "const"]
        if left := self.total(self.scaled(*term) for term, k in pairs if not k):
            factor, rest = self.term(left)
            parts.append(self.scaled(factor, self._plain_sum(rest, axes)))
        return self.total(parts)

    def contracted(self, adjoint: Node, other: Node, axes: Axes) -> Node:
        """`sum(adjoint * other, axes)` on the matrix unit, which would round a factor left inside."""
        factor, adjoint = self.term(adjoint)
        if adjoint.op in ("mul", "div"):
            inner, scale = adjoint.args
            if scale.along.isdisjoint(axes) and scale.along <= inner.along:
                result = self.of(adjoint.op, self.contracted(inner, other, axes), scale)
                return self.scaled(*self.term(result, factor))
            if inner.op == "load" and other.op != "load" and scale.along <= other.along:  # rounded anyway
                return self.contracted(self.scaled(factor, inner), self.of(adjoint.op, other, scale), axes)
        if alone := axes - adjoint.along:
            other = self._plain_sum(other, alone)
        if shared := axes & adjoint.along:
            return self.scaled(factor, self.node("dot", "float32", [adjoint, other], shared))
        return self.scaled(factor, self.of("mul", adjoint, other))

    def rounded(self, value: Node, dtype: str) -> Node:
        """What an output of this dtype or type variable holds."""
        return self.outputs.setdefault(value, self.node("convert", "float32", [value], value=dtype))

    def zeros(self, axes: Axes) -> Node:
        """A zero that varies along these axes, for the forms that take their axes from an operand."""
        return self.of("mul", 0.0, self.wholes.index(sorted(axes))) if axes else self.lifted(0.0)

    def spread(self, node: Node, axes: Axes) -> Node:
        """The same value, which varies along at least these axes."""
        missing = axes - node.along
        if not missing:
            return node
        return self.zeros(missing) if node.op == "const" else self.of("add", node, self.zeros(missing))

    def term(self, node: Node, factor: float = 1) -> Term:
        if node.op == "neg" and node.dtype == "float32":
            return self.term(node.args[0], -factor)
        if node.op == "mul" and node in self.adjoints and _is_factor(node.args[1]):
            return self.term(node.args[0], factor * node.args[1].value)
        return factor, node

    def scaled(self, factor: float, node: Node) -> Node:
        if abs(factor) != 1:
            size = abs(factor)
            node = self.node(
                "mul", "float32", [node, self.lifted(int(size) if size in range(1024) else size)]
            )
        return self.node("neg", "float32", [node]) if factor < 0 else node

    def _product(self, a: Node, b: Node) -> Node:
        """The adjoint comes first, and a number last."""
        if a not in self.adjoints:
            a, b = b, a
        factor, a = self.term(a)
        if _is_factor(b):
            return self.scaled(factor * b.value, a)
        factor, b = self.term(b, factor)
        return self.scaled(factor, self.node("mul", "float32", [a, b]))

    def _quotient(self, a: Node, b: Node) -> Node:
        factor, a = self.term(a)
        if a.op == "sum" and b.op == "size" and a.over == set(b.value):
            return self.scaled(factor, self.node("mean", "float32", a.args, a.over))
        return self.scaled(factor, self.node("div", "float32", [a, b]))

    def _as_one(self, first: Term, second: Term) -> Node | None:
        """Two sums along the same axes, or the two branches of one condition."""
        (p, a), (q, b) = first, second
        if a.op == b.op == "sum" and a.over == b.over:
            inner = self.total([self.scaled(p, a.args[0]), self.scaled(q, b.args[0])])
            return inner and self.node("sum", "float32", [inner], a.over)
        if a.op == b.op == "where" and a.args[0] is b.args[0]:
            branches = [
                self.total(self.scaled(factor, x) for factor, x in ((p, left), (q, right)) if not _is_zero(x))
                for left, right in zip(a.args[1:], b.args[1:], strict=True)
            ]
            if branches[0] is branches[1]:
                return branches[0]
            return self.node("where", "float32", [a.args[0], *(x or self.lifted(0) for x in branches)])
        return None

    def _addends(self, node: Node, factor: float = 1) -> list[Term]:
        factor, node = self.term(node, factor)
        if node.op in ("add", "sub") and self.adjoints.issuperset(node.args):
            sign = 1 if node.op == "add" else -1
            return [*self._addends(node.args[0], factor), *self._addends(node.args[1], sign * factor)]
        return [(factor, node)]

    def _plain_sum(self, node: Node, axes: Axes) -> Node:
        varying = axes & node.along
        if varying:
            node = self._longer_dot(node, varying) or self.node("sum", "float32", [node], varying)
        return self.of("mul", node, self.wholes.size(axes - varying)) if axes - varying else node

    def _longer_dot(self, node: Node, axes: Axes) -> Node | None:
        """A sum of dots is one dot. A mask that picks among them, as among groups, goes to an operand."""
        is_masked = node.op == "where" and _is_zero(node.args[2])
        dot = node.args[1] if is_masked else node
        if dot.op != "dot" or dot not in self.adjoints:
            return None
        a, b = dot.args
        if is_masked and node.args[0].along <= a.along | axes:
            a = self.node("where", "float32", [node.args[0], a, node.args[2]])
        elif is_masked:
            return None
        return self.node("dot", "float32", [a, b], dot.over | axes) if axes <= a.along & b.along else None

    def _known_sum(self, node: Node, axes: Axes) -> Node | None:
        """The sum, if it takes no loop over an adjoint along these axes. It may be the constant 0."""
        if _is_centred(node, axes):
            return self.lifted(0)
        if node.along.isdisjoint(axes) or node not in self.adjoints:
            return self._plain_sum(node, axes)
        inner, masks = self.unmasked(node)
        if masks:
            crossing = [mask for mask in masks if mask.condition.along & axes]
            is_picked = [{self.one_hot.get(c)} == axes and keeps for c, keeps in crossing] == [True]
            if is_picked and inner.along.isdisjoint(axes):
                return self.masked(inner, [mask for mask in masks if mask not in crossing])
            factor, inner = self.term(inner)
            total = None if crossing else self._known_sum(inner, axes)
            return self.masked(self.scaled(factor, total), masks) if total and total.op != "const" else total
        if node.op not in ("mul", "div"):
            return None
        a, b = node.args
        if b.along.isdisjoint(axes):
            total = self._known_sum(a, axes)
            return self.of(node.op, total, b) if total and total.op != "const" else total
        if node.op == "mul" and a.along.isdisjoint(axes):
            total = self._known_sum(b, axes)
            return self.of("mul", a, total) if total and total.op != "const" else total
        return self._by_way_of_result(a, b, axes) if node.op == "mul" else None

    def _by_way_of_result(self, adjoint: Node, p: Node, axes: Axes) -> Node | None:
        """Where the formula has `y = dot(p, v, K)`, `sum(dot(grad, v, E) * p, K)` is `sum(grad * y, E)`."""
        if adjoint.op != "dot" or not adjoint.args[0].along.isdisjoint(axes) or p.along & adjoint.over:
            return None
        grad, v = adjoint.args
        for y in self.forward_nodes:
            if y.op == "dot" and y.over == axes and set(y.args) == {p, v}:
                return self._plain_sum(self.of("mul", grad, self.outputs.get(y, y)), adjoint.over)
        return None


def _is_zero(node: Node) -> bool:
    return node.op == "const" and node.value == 0


def _is_factor(node: Node) -> bool:
    return node.op == "const" and math.isfinite(node.value) and node.value != 0


def _is_centred(node: Node, axes: Axes) -> bool:
    """Whether it is `x - mean(x)`, whose sum is zero."""
    if node.op != "sub":
        return False
    x, mean = node.args
    return mean.op == "mean" and mean.args == (x,) and mean.over == axes
