"""Sort an op's axes into the groups that its loops run over."""

import math
from collections.abc import Collection, Sequence

from opreg.runtime.dispatch import ALL_AXES, REST, Group, Operand, Signature


def groups_of(signature: Signature, reduced: str | None) -> tuple[Group, ...]:
    """Outermost first, and the reduced one last."""
    operands = (*signature.outputs, *signature.inputs)
    widest_first = sorted(operands, key=lambda operand: -len(operand.axes))
    axes = dict.fromkeys(axis for operand in widest_first for axis in operand.axes if axis != reduced)

    found: list[list[str]] = []
    for axis in axes:
        if found and _are_alike(found[-1][-1], axis, operands, signature.indexed):
            found[-1].append(axis)
        else:
            found.append([axis])
    found = found or [[]]  # a single row, or a single element

    bounds, taken = dict(signature.bounds), {*axes, reduced, *signature.parameters}
    groups = []
    for position, members in enumerate(found):
        name = _name(members, is_first=position == 0, is_alone=len(found) == 1 and reduced is None)
        while name in taken and members != [name]:
            name += "_"
        taken.add(name)
        groups.append(Group(name, tuple(members), bound=_bound(members, bounds)))
    if reduced is not None:
        name = "elements" if reduced == ALL_AXES else reduced
        groups.append(Group(name, (reduced,), reduced=True, bound=_bound([reduced], bounds)))
    return tuple(groups)


def _are_alike(outer: str, inner: str, operands: Sequence[Operand], indexed: Collection[str]) -> bool:
    """Each operand has neither, or has one right inside the other and may broadcast both or neither."""
    if outer in indexed or inner in indexed:
        return False
    for operand in operands:
        factors = [(str(f), dim.broadcasts) for dim in operand.shape for f in dim.factors if f != 1]
        places = [k for k, (axis, _) in enumerate(factors) if axis in (outer, inner)]
        if not places:
            continue
        broadcasts = factors[places[0]][1]
        if factors[places[0] : places[0] + 2] != [(outer, broadcasts), (inner, broadcasts)]:
            return False
    return True


def _name(axes: Sequence[str], is_first: bool, is_alone: bool) -> str:
    if axes and REST not in axes:
        return "_".join(f"n{axis}" if axis.isdigit() else axis for axis in axes)
    if is_alone:
        return "elements"
    return "rows" if is_first else "rest"


def _bound(axes: Sequence[str], bounds: dict[str, int]) -> int | None:
    if not all(axis in bounds or axis.isdigit() for axis in axes):
        return None
    return math.prod(bounds.get(axis) or int(axis) for axis in axes)
