"""The gradients of the forms that move elements, and of `dot`. Each moves its gradient the opposite way."""

from collections.abc import Callable, Mapping

from opreg.backward.algebra import Algebra, Axes, Mask
from opreg.ir import Node, indexing
from opreg.ir.wholes import LONGEST_AXIS

# Given a node's gradient, that of its operand at a position. None if it is zero.
Transpose = Callable[[Algebra, Node, Node, int], Node | None]


def _dot(algebra: Algebra, node: Node, grad: Node, position: int) -> Node | None:
    own, other = node.args[position], node.args[1 - position]
    return algebra.contracted(grad, other, node.along - own.along)


def _gather(algebra: Algebra, node: Node, grad: Node, position: int) -> Node | None:
    (x, index, condition, _), (axis,) = node.args, node.at
    kept = x.along - {axis}
    brought = node.along - kept
    if not brought:  # one element of each row, as a loss takes its target's
        is_picked = algebra.of("eq", algebra.wholes.index([axis]), index)
        algebra.one_hot[is_picked] = axis
        algebra.inner_names.setdefault(is_picked, "is_picked")
        return algebra.masked(grad, [Mask(is_picked), Mask(condition)])
    if shift := _shift_of(algebra, index, axis, kept):
        return _shifted_back(algebra, _where(algebra, condition, grad), axis, brought, *shift)

    value: Node | None = grad
    if others := brought - index.along:  # only the condition has these axes
        value = algebra.summed(_where(algebra, condition, grad), others)
        algebra.reduce_along(sorted(others))
        condition = algebra.of("any", condition)
    shared = kept & (index.along | condition.along)
    return value and indexing.scatter(
        algebra, "scatter_add", algebra.zeros(shared), axis, index, value, condition
    )


def _shift_of(
    algebra: Algebra, index: Node, axis: str, kept: Axes
) -> tuple[str, int, list[tuple[int, Node]]] | None:
    """For an index such as `index(L) - 3`: the axis `L`, its sign, and the other terms with theirs."""
    terms, found = _signed_terms(index, 1), []
    for k, (sign, term) in enumerate(terms):
        others = [*terms[:k], *terms[k + 1 :]]
        is_own_axis = term.op == "index" and len(term.along) == 1 and term.value[0] not in (*kept, "...")
        if is_own_axis and all(other.along.isdisjoint({axis, *term.along}) for _, other in others):
            found.append((term.value[0], sign, others))
    # The axes that are not chosen are summed, so choose the longest.
    return max(found, key=lambda shift: algebra.wholes.bounds.get(shift[0], LONGEST_AXIS), default=None)


def _signed_terms(node: Node, sign: int) -> list[tuple[int, Node]]:
    if node.op == "neg":
        return _signed_terms(node.args[0], -sign)
    if node.op in ("add", "sub"):
        second = sign if node.op == "add" else -sign
        return [*_signed_terms(node.args[0], sign), *_signed_terms(node.args[1], second)]
    return [(sign, node)]


def _shifted_back(
    algebra: Algebra,
    grad: Node,
    axis: str,
    brought: Axes,
    moving: str,
    sign: int,
    offsets: list[tuple[int, Node]],
) -> Node | None:
    """Each position of `axis` is read from one position of `moving`, or from none."""
    value = algebra.summed(grad, (brought - {moving}) & {axis})
    if value is None:
        return None
    terms = [
        (sign, algebra.lifted(algebra.wholes.index([axis]))),
        *((-sign * s, term) for s, term in offsets),
    ]
    (first_sign, reader), *others = sorted(terms, key=lambda term: -term[0])
    if first_sign < 0:
        reader = algebra.of("neg", reader)
    for term_sign, term in others:
        reader = algebra.of("add" if term_sign > 0 else "sub", reader, term)
    size = algebra.wholes.size([moving])
    is_read = algebra.of("bitwise_and", algebra.of("ge", reader, 0), algebra.of("lt", reader, size))
    algebra.inner_names.setdefault(reader, "reader")
    algebra.inner_names.setdefault(is_read, "is_read")
    if moving in value.along:
        value = indexing.gather(algebra, value, moving, reader, is_read)
    else:
        value = _where(algebra, is_read, value)
    return algebra.summed(value, brought - {moving, axis})


def _scatter(algebra: Algebra, node: Node, grad: Node, position: int) -> Node | None:
    """As in PyTorch, each of the values that share an index gets the gradient, though only one is written."""
    (base, index, condition, _, value), (axis,) = node.args, node.at
    if position:
        if axis in grad.along:
            read = indexing.gather(algebra, grad, axis, index, condition)
        else:
            read = _where(algebra, condition, grad)
        return algebra.summed(read, (node.along - {axis} | index.along | condition.along) - value.along)
    if node.op == "scatter":
        whole = algebra.spread(grad, node.along & (index.along | condition.along) - {axis})
        grad = indexing.scatter(algebra, "scatter", whole, axis, index, 0.0, condition)
    return algebra.summed(grad, node.along - base.along)


def _cumsum(algebra: Algebra, node: Node, grad: Node, position: int) -> Node | None:
    """Sums from the far end. The total less the running sum would cancel."""
    (axis,), wholes = node.at, algebra.wholes
    if axis not in grad.along:
        return algebra.of("mul", grad, algebra.of("sub", wholes.size([axis]), wholes.index([axis])))
    mirror = algebra.of("sub", algebra.of("sub", wholes.size([axis]), 1), wholes.index([axis]))
    algebra.inner_names.setdefault(mirror, "mirror")
    sums = indexing.scan(algebra, "cumsum", indexing.gather(algebra, grad, axis, mirror, True), axis)
    return indexing.gather(algebra, sums, axis, mirror, True)


def _running_extreme(algebra: Algebra, node: Node, grad: Node, position: int) -> Node | None:
    (axis,) = node.at
    _, indices = indexing.running_extreme(algebra, node.op, node.args[0], axis)
    return indexing.scatter(
        algebra, "scatter_add", algebra.zeros(node.along - {axis}), axis, indices, grad, True
    )


def _topk(algebra: Algebra, node: Node, grad: Node, position: int) -> Node | None:
    axes, (k,) = node.args[1].value, node.at
    _, indices = indexing.topk(algebra, node.args[0], axes, k)
    if len(axes) > 1:  # no one axis is indexed
        is_chosen = algebra.of("eq", algebra.wholes.index(axes), indices)
        return algebra.summed(algebra.of("where", is_chosen, grad, 0), frozenset([k]))
    return indexing.scatter(algebra, "scatter", algebra.zeros(node.along - {k}), axes[0], indices, grad, True)


def _where(algebra: Algebra, condition: Node, grad: Node) -> Node:
    return algebra.masked(grad, [Mask(condition)])


TRANSPOSES: Mapping[str, Transpose] = {
    "dot": _dot,
    "gather": _gather,
    "scatter": _scatter,
    "scatter_add": _scatter,
    "cumsum": _cumsum,
    "cummax": _running_extreme,
    "cummin": _running_extreme,
    "topk": _topk,
}
