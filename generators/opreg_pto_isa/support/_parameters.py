"""What a call's plan gives for each parameter of each `Launch` that it takes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from opreg.runtime import dispatch

WORKSPACE = "_workspace"
_TEMPORARY_BYTES = 64 * 1024  # kTemporaryBytes


class Parameter(NamedTuple):
    kind: str  # tensor, scalar, extents, strides, subscript_stride or offset
    subject: str  # the tensor, scalar or port; for extents, the group
    along: str = ""  # the group of strides, or the number of a subscript


class Launch(NamedTuple):
    """That of one step."""

    step: str  # its namespace, if the op has several
    parameters: tuple[Parameter, ...]
    temporaries: int  # in its workspace


# A tensor's name, a number, or one integer for each run of a group.
Value = str | float | tuple[int, ...]


class Calls(NamedTuple):
    arguments: list[tuple[str, list[Value]]]  # for the op's entry point: a key, and all but the stream
    scratch: dict[str, int]  # the bytes of each tensor that they need besides the op's own


def calls_for(signature: dispatch.Signature, launches: Mapping[int, Launch], plan: dispatch.Plan) -> Calls:
    calls = Calls([], {})
    for number, step in dispatch.step_plans(signature, plan) if signature.steps else [(0, plan)]:
        launch = launches[number]
        given = values(launch.parameters, step)
        for name in step.tensors.keys() - plan.tensors.keys() - step.constants.keys():
            view = step.tensors[name]
            calls.scratch[name] = math.prod(view.shape) * dispatch.ITEMSIZE[view.dtype]
        if launch.temporaries:
            given.append(WORKSPACE)
            calls.scratch[WORKSPACE] = max(
                calls.scratch.get(WORKSPACE, 0), launch.temporaries * _TEMPORARY_BYTES
            )
        key = " ".join([*plan.dtypes.values(), *plan.words.values(), launch.step]).strip()
        calls.arguments.append((key, given))
    return calls


def values(parameters: tuple[Parameter, ...], plan: dispatch.Plan) -> list[Value]:
    runs = {group: dispatch.collapse(plan, [group]) for group in plan.groups}
    found: list[Value] = []
    for kind, subject, along in parameters:
        if kind == "tensor":  # a gather would read the first element even of a table that has none
            found.append(0 if 0 in plan.tensors[subject].shape else plan.constants.get(subject, subject))
        elif kind == "scalar":
            found.append(plan.scalars[subject])
        elif kind == "extents":
            found.append(tuple(run.extent for run in runs[subject]))
        elif kind == "strides":
            found.append(tuple(run.strides[subject] for run in runs[along]))
        elif kind == "subscript_stride":
            found.append(plan.ports[subject].subscripts[int(along)])
        else:
            found.append(plan.ports[subject].offset)
    return found
