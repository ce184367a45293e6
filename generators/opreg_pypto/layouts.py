"""Give an op's groups the two to four axes of a PyPTO tensor.

rms_norm    [rows, H]
exp         [1, elements]
add         [batches, rows, columns]: an operand may broadcast along any of them
prelu       [N, C] where C is innermost in memory, and otherwise [N, C, rest]
softmax     [rows, dim], and likewise [rows, dim, inner]
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from opreg.ir import Graph
from opreg.op import Op
from opreg.runtime.dispatch import ALL_AXES, REST, Group, Operand, is_parts
from opreg_pypto.support._layouts import Layout

MAX_RANK = 4
MOST_RUNS = 3  # of a group in which operands broadcast; the launcher expands them along any further run


class Axis(NamedTuple):
    name: str
    groups: tuple[Group, ...]
    inner: bool = False

    @property
    def is_reduced(self) -> bool:
        return any(group.reduced for group in self.groups)

    def is_among(self, axes: frozenset[str]) -> bool:
        return any(axes.intersection(group.axes) for group in self.groups)


ONE = Axis("", ())


def tensor_of(op: Op, port: str) -> str:
    """The kernel's tensor that has a port. In an op with steps, the launcher cuts out a tensor for each."""
    return port if op.signature.steps else op.port_tensors.get(port, port)


def axes_of(op: Op, graph: Graph, broadcasting: Collection[str]) -> list[list[Axis]]:
    """The axes of each layout. A second one has an inner axis."""
    axes = [Axis(group.name, (group,)) for group in _declared_order(op, graph)]
    inner, has_runs = None, _broadcasts_in_rest(op, broadcasting)
    if _is_chosen_by_attribute(op):
        inner = axes[-2]._replace(name="inner")
    elif len(axes) > 1 and axes[-1].groups[0].axes == (REST,) and not axes[-1].is_reduced:
        # `...` may be empty, or lie further out in memory, and a last axis must not be short.
        inner = axes.pop()
        if len(axes) > 1 and _are_spanned_alike(axes[-2], inner, op, graph):
            axes[-2] = axes[-2]._replace(groups=axes[-2].groups + inner.groups)
            inner = inner._replace(groups=axes[-2].groups)
        else:
            axes.insert(-1, inner._replace(name="rows"))

    places = {_parts_axis(operand, axes) for operand in _with_parts(op, graph)}
    if len(axes) in places:
        # Interleaved parts take an axis, and `...` makes up for it by sharing the one before.
        is_free = len(axes) == 2 and 1 not in places and not axes[1].is_reduced
        if is_free and has_runs and _are_spanned_alike(axes[0], axes[1], op, graph):
            axes = [Axis("elements", axes[0].groups + axes[1].groups)]
        return [_with_rank(axes, [ONE], has_runs)]
    layouts = [_with_rank(axes, [], has_runs)]
    if inner and len(axes) < MAX_RANK:
        layouts.append(_with_rank(axes, [inner._replace(inner=True)], has_runs))
    return layouts


def layout_of(
    op: Op,
    graph: Graph,
    axes: Sequence[Axis],
    broadcasting: Collection[str],
    others: Mapping[str, frozenset[str]],
) -> Layout:
    """`others` is the tensors that only the kernels know, each with the spec's axes that it spans."""
    spanned = {**_spanned(op, graph), **others}
    spans = {
        name: tuple(k for k, axis in enumerate(axes) if axis.is_among(along))
        for name, along in spanned.items()
    }
    looped = sum(axis != ONE for axis in axes)
    # The launcher expands a vector, which is small.
    wide = [name for name in broadcasting if len(spans[name]) >= min(looped, 2)]
    parts = _with_parts(op, graph)
    return Layout(
        tuple(tuple(group.name for group in axis.groups) for axis in axes),
        spans,
        reduced=next((k for k, axis in enumerate(axes) if axis.is_reduced), None),
        inner=axes[-1].inner,
        broadcasting=tuple(wide),
        parts={operand.name: min(_parts_axis(operand, axes), len(axes) - 1) for operand in parts},
    )


def _declared_order(op: Op, graph: Graph) -> list[Group]:
    """The groups that the graph uses. The reduced one goes where the widest operand has it."""
    used = frozenset[str]().union(*_spanned(op, graph).values())
    grid = [group for group in graph.space.groups if used.intersection(group.axes) and not group.reduced]
    reduced = [group for group in graph.space.groups if group.reduced]
    widest = max((*op.signature.inputs, *op.signature.outputs), key=lambda operand: len(operand.axes)).axes
    row = reduced[0].axes[0] if reduced else ""
    after = widest[widest.index(row) :] if row in widest else ()
    place = next((k for k, group in enumerate(grid) if group.axes[0] in after), len(grid))
    return [*grid[:place], *reduced, *grid[place:]]


def _is_chosen_by_attribute(op: Op) -> bool:
    signature = op.signature
    is_named = any(signature.reduced in operand.axes for operand in signature.inputs)
    return signature.reduced not in (None, ALL_AXES) and not is_named and not signature.steps


def _with_rank(axes: Sequence[Axis], last: Sequence[Axis], has_runs: bool) -> list[Axis]:
    """Merges outer axes if there are too many, and else gives `...` an axis for each run."""
    axes, room = list(axes), MAX_RANK - len(last)
    while len(axes) > room:
        first, second = [axis for axis in axes if not axis.is_reduced][:2]
        axes.remove(second)
        axes[axes.index(first)] = Axis(f"{first.name}_{second.name}", first.groups + second.groups)
    rest = next((axis for axis in axes if axis.is_among(frozenset([REST]))), None)
    if rest and has_runs and not rest.is_reduced:
        names = ["batches", "rows", "columns"] if len(axes) == 1 else ["outer", "batches", rest.name]
        runs = min(MOST_RUNS, room - len(axes) + 1)
        place = axes.index(rest)
        axes[place : place + 1] = [rest._replace(name=name) for name in names[-runs:]]
    return [*[ONE] * (2 - len(axes)), *axes, *last]


def _with_parts(op: Op, graph: Graph) -> list[Operand]:
    operands, used = (*op.signature.inputs, *op.signature.outputs), _spanned(op, graph)
    return [operand for operand in operands if len(operand.ports) > 1 and operand.name in used]


def _spanned(op: Op, graph: Graph) -> dict[str, frozenset[str]]:
    """The spec's axes of each tensor that the graph reads or writes."""
    spanned: dict[str, frozenset[str]] = {}
    for node in (*graph.leaves("load"), *graph.leaves("index"), *graph.leaves("scalar")):
        name = tensor_of(op, node.value)
        spanned[name] = spanned.get(name, frozenset()) | node.along
    for port, node in graph.stores.items():
        spanned[tensor_of(op, port)] = graph.space.axes_of(port)
        if node.dtype == "int64" and not node.args:  # PyPTO cannot expand it, so it arrives expanded
            spanned[tensor_of(op, node.value)] |= graph.space.axes_of(port)
    return spanned


def _are_spanned_alike(first: Axis, second: Axis, op: Op, graph: Graph) -> bool:
    alike = (first.is_among(axes) == second.is_among(axes) for axes in _spanned(op, graph).values())
    return all(alike) and not first.is_reduced


def broadcasters(op: Op, graph: Graph) -> list[str]:
    """The inputs and indices that may stay put along an axis that they span. PyPTO cannot expand int64."""
    names = [node.value for node in graph.leaves("index") if REST in node.along]
    read = {node.value for node in graph.leaves("load") if node.dtype != "int64"}
    for operand in op.signature.inputs if len(op.signature.inputs) > 1 else ():
        if operand.default is not None or any(dim.broadcasts for dim in operand.shape):
            names += [tensor_of(op, port) for port in operand.ports if port in read]
    return list(dict.fromkeys(names))


def _broadcasts_in_rest(op: Op, broadcasting: Collection[str]) -> bool:
    shapes = {tensor_of(op, port): operand.shape for operand in op.signature.inputs for port in operand.ports}
    return any(
        name not in shapes or any(dim.is_rest and dim.broadcasts for dim in shapes[name])
        for name in broadcasting
    )


def _parts_axis(operand: Operand, axes: Sequence[Axis]) -> int:
    """The parts lie along the axis that follows them: `[rows, (2, H)]` is a tensor `[rows, 2 * H]`."""
    factors = [factor for dim in operand.shape for factor in dim.factors if factor != 1]
    before = frozenset(map(str, factors[: [*map(is_parts, factors)].index(True)]))
    return max((k + 1 for k, axis in enumerate(axes) if axis.is_among(before)), default=0)
