"""A gather that shifts, mirrors, strides or rolls reads no element twice, so its gradient is a gather too."""

from typing import NamedTuple

from opreg.backward.algebra import Algebra, Axes
from opreg.backward.terms import Mask
from opreg.ir import Node, indexing
from opreg.ir.wholes import LONGEST_AXIS, Whole
from opreg.runtime.dispatch import REST

Signed = tuple[int, Node]  # 1 or -1, and a term


class Shift(NamedTuple):
    """The index `sign * stride * index(moving) + offsets`, where no offset varies along `moving`."""

    moving: str
    sign: int
    stride: Node | None
    offsets: list[Signed]
    wraps: bool = False  # modulo the size of `moving`, which is then the axis that is read


def shift_of(algebra: Algebra, index: Node, axis: str, kept: Axes) -> Shift | None:
    """Of an index into `axis`, where the source has the axes `kept` as well."""
    can_divide = index.dtype == "int32"  # not every backend divides int64
    match index:
        case Node("remainder", _, (unwrapped, Node("size") as size)) if size.value == (axis,) and can_divide:
            shift = shift_of(algebra, unwrapped, axis, kept)
            is_roll = shift and shift.moving == axis and not (shift.stride or shift.wraps)
            return shift._replace(wraps=True) if shift and is_roll else None

    terms, found = _signed_terms(index, 1), []
    for k, (sign, term) in enumerate(terms):
        stride, position = _without_stride(algebra, term) if can_divide else (None, term)
        if position.op != "index" or len(position.along) != 1:
            continue
        (moving,), offsets = position.along, [*terms[:k], *terms[k + 1 :]]
        if moving not in (*kept, REST) and all(o.along.isdisjoint({axis, moving}) for _, o in offsets):
            found.append(Shift(moving, sign, stride, offsets))

    def likely_length(shift: Shift) -> tuple[int, bool, bool]:
        return algebra.wholes.bounds.get(shift.moving, LONGEST_AXIS), shift.moving == axis, bool(shift.stride)

    # The axes that are not chosen are summed, so choose the longest.
    return max(found, key=likely_length, default=None)


def shifted_back(algebra: Algebra, grad: Node, axis: str, brought: Axes, shift: Shift) -> Node | None:
    """The gradient of the gather's source. `brought` is the axes that took the place of `axis`."""
    value: Node | None = grad
    if axis in brought and axis != shift.moving:
        value = algebra.summed(grad, frozenset([axis]))
    if value is None:
        return None
    reader, is_read = _reader(algebra, axis, shift)
    algebra.inner_names.setdefault(reader, "reader")
    algebra.inner_names.setdefault(is_read, "is_read")
    if shift.moving in value.along:
        value = indexing.gather(algebra, value, shift.moving, reader, is_read)
    else:
        value = algebra.masked(value, [Mask(is_read)])
    return algebra.summed(value, brought - {shift.moving, axis})


def _reader(algebra: Algebra, axis: str, shift: Shift) -> tuple[Node, Node]:
    """For each position of `axis`: the position of `moving` that reads it, and whether there is one."""
    terms = [(shift.sign, algebra.lifted(algebra.wholes.index([axis])))]
    terms += [(-shift.sign * sign, offset) for sign, offset in shift.offsets]
    (first_sign, distance), *others = sorted(terms, key=lambda term: -term[0])
    if first_sign < 0:
        distance = algebra.of("neg", distance)
    for sign, term in others:
        distance = algebra.of("add" if sign > 0 else "sub", distance, term)

    size = algebra.wholes.size([shift.moving])
    if shift.wraps:
        return algebra.of("remainder", distance, size), algebra.lifted(True)
    reader = algebra.of("floor_divide", distance, shift.stride) if shift.stride else distance
    is_read = algebra.of("lt", reader, size)
    if not all(sign > 0 and _is_at_least(algebra, term, 0) for sign, term in terms):
        is_read = algebra.of("bitwise_and", algebra.of("ge", reader, 0), is_read)
    if shift.stride:
        is_on_stride = algebra.of("eq", algebra.of("remainder", distance, shift.stride), 0)
        is_read = algebra.of("bitwise_and", is_read, is_on_stride)
    return reader, is_read


def _signed_terms(node: Node, sign: int) -> list[Signed]:
    if node.op == "neg":
        return _signed_terms(node.args[0], -sign)
    if node.op in ("add", "sub"):
        second = sign if node.op == "add" else -sign
        return [*_signed_terms(node.args[0], sign), *_signed_terms(node.args[1], second)]
    return [(sign, node)]


def _without_stride(algebra: Algebra, term: Node) -> tuple[Node | None, Node]:
    """A factor that is surely positive, and the rest."""
    if term.op == "mul":
        for stride, rest in (term.args, term.args[::-1]):
            if _is_at_least(algebra, stride, 1) and not stride.along:
                return stride, rest
    return None, term


def _is_at_least(algebra: Algebra, node: Node, least: int) -> bool:
    """By the spec's bounds."""
    value = algebra.element(node)
    if isinstance(value, Whole):
        return value.span is not None and value.span[0] >= least
    return isinstance(value, int) and value >= least
