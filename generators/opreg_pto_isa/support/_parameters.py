"""What a call's plan gives for each parameter of an op's `Launch`."""

from typing import NamedTuple

from opreg.runtime import dispatch


class Parameter(NamedTuple):
    kind: str  # tensor, scalar, extents, strides, or part_stride
    subject: str  # the tensor, scalar or port; for extents, the group
    group: str = ""  # of strides


# A tensor's name, a number, or one integer for each run of a group.
Value = str | float | tuple[int, ...]


def values(parameters: tuple[Parameter, ...], plan: dispatch.Plan) -> list[Value]:
    runs = {group: dispatch.collapse(plan, [group]) for group in plan.groups}
    found: list[Value] = []
    for kind, subject, group in parameters:
        if kind == "tensor":
            found.append(plan.constants.get(subject, subject))
        elif kind == "scalar":
            found.append(plan.scalars[subject])
        elif kind == "extents":
            found.append(tuple(run.extent for run in runs[subject]))
        elif kind == "strides":
            found.append(tuple(run.strides[subject] for run in runs[group]))
        else:
            found.append(plan.ports[subject].offset)
    return found
