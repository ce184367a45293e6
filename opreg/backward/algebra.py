"""Sum adjoints along axes as one does by hand: with no loop where the sum is known, and with one `dot`."""

from collections.abc import Sequence

from opreg.backward.terms import Mask, Term, Terms, is_zero
from opreg.functions import Function
from opreg.ir import Node
from opreg.ir.values import Element

Axes = frozenset[str]

_RESULTS = {"softmax": "probabilities", "log_softmax": "log_probabilities"}


class Algebra(Terms):
    def __init__(self) -> None:
        super().__init__()
        self.one_hot: dict[Node, str] = {}  # conditions that hold at one position of an axis
        self.hints: dict[Node, str] = {}  # names for nodes that turn out to need one
        self.outputs: dict[Node, Node] = {}  # the value of a float output, with what its tensor holds
        self.forward_nodes: tuple[Node, ...] = ()

    def call(self, function: Function, args: Sequence[Element]) -> Element:
        if function.name != "sum" or self.adjoints.isdisjoint(args):
            result = super().call(function, args)
            if function.name in _RESULTS and isinstance(result, Node):
                self.hints.setdefault(result, _RESULTS[function.name])
            return result
        over = self.over
        total = self.summed(self.lifted(args[0]), over)
        self.over = over
        return total or 0

    def summed(self, node: Node, axes: Axes) -> Node | None:
        """The sum along axes that the node need not vary along. None if it is zero."""
        if not axes:
            return node
        known, left = [], []
        addends = self._addends(node)
        for factor, addend in addends:
            total = self._known_sum(addend, axes)
            if total is None:
                left.append((factor, addend))
            elif not is_zero(total):
                known.append(self.times(factor, total))
        if left == addends:
            return self._looped_sum(node, axes)
        if rest := self.total(self.times(*term) for term in left):
            known.append(self._looped_sum(rest, axes))
        return self.total(known)

    def contracted(self, adjoint: Node, other: Node, axes: Axes) -> Node:
        """`sum(adjoint * other, axes)` on the matrix unit, which would round a factor left inside."""
        factor, adjoint = self.term(adjoint)
        if adjoint.op in ("mul", "div"):
            inner, scale = adjoint.args
            if scale.along.isdisjoint(axes) and scale.along <= inner.along:
                return self.times(factor, self.of(adjoint.op, self.contracted(inner, other, axes), scale))
            if inner.op == "load" and other.op != "load" and scale.along <= other.along:  # rounded anyway
                return self.contracted(self.times(factor, inner), self.of(adjoint.op, other, scale), axes)
        if alone := axes - adjoint.along:
            other = self._plain_sum(other, alone)
        if shared := axes & adjoint.along:
            return self.times(factor, self.node("dot", "float32", [adjoint, other], shared))
        return self.times(factor, self.of("mul", adjoint, other))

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

    def _addends(self, node: Node, factor: float = 1) -> list[Term]:
        factor, node = self.term(node, factor)
        if node.op in ("add", "sub") and self.adjoints.issuperset(node.args):
            sign = 1 if node.op == "add" else -1
            return [*self._addends(node.args[0], factor), *self._addends(node.args[1], sign * factor)]
        return [(factor, node)]

    def _looped_sum(self, node: Node, axes: Axes) -> Node:
        factor, rest = self.term(node)
        return self.times(factor, self._plain_sum(rest, axes))

    def _plain_sum(self, node: Node, axes: Axes) -> Node:
        varying = axes & node.along
        if varying:
            node = self._longer_dot(node, varying) or self.node("sum", "float32", [node], varying)
        return self.of("mul", node, self.wholes.size(axes - varying)) if axes - varying else node

    def _longer_dot(self, node: Node, axes: Axes) -> Node | None:
        """A sum of dots is one dot. A mask that picks among them, as among groups, goes to an operand."""
        is_masked = node.op == "where" and is_zero(node.args[2])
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
            return self._known_masked_sum(inner, masks, axes)
        if node.op not in ("mul", "div"):
            return None
        a, b = node.args
        if b.along.isdisjoint(axes):
            total = self._known_sum(a, axes)
            return total if total is None or is_zero(total) else self.of(node.op, total, b)
        if node.op == "div":
            return None
        if a.along.isdisjoint(axes):
            total = self._known_sum(b, axes)
            return total if total is None or is_zero(total) else self.of("mul", a, total)
        return self._by_way_of_result(a, b, axes)

    def _known_masked_sum(self, inner: Node, masks: Sequence[Mask], axes: Axes) -> Node | None:
        match [mask for mask in masks if mask.condition.along & axes]:
            case []:
                factor, inner = self.term(inner)
                total = self._known_sum(inner, axes)
                if total is None or is_zero(total):
                    return total
                return self.masked(self.times(factor, total), masks)
            case [pick] if pick.keeps and axes == {self.one_hot.get(pick.condition)}:
                if inner.along.isdisjoint(axes):
                    return self.masked(inner, [mask for mask in masks if mask != pick])
        return None

    def _by_way_of_result(self, adjoint: Node, p: Node, axes: Axes) -> Node | None:
        """Where the formula has `y = dot(p, v, K)`, `sum(dot(grad, v, E) * p, K)` is `sum(grad * y, E)`."""
        if adjoint.op != "dot" or not adjoint.args[0].along.isdisjoint(axes) or p.along & adjoint.over:
            return None
        grad, v = adjoint.args
        for y in self.forward_nodes:
            if y.op == "dot" and y.over == axes and set(y.args) == {p, v}:
                return self._plain_sum(self.of("mul", grad, self.outputs.get(y, y)), adjoint.over)
        return None


def _is_centred(node: Node, axes: Axes) -> bool:
    """Whether it is `x - mean(x)`, whose sum is zero."""
    if node.op != "sub":
        return False
    x, mean = node.args
    return mean.op == "mean" and mean.args == (x,) and mean.over == axes
