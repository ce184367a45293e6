"""What a call's plan gives for each parameter of each `Launch` that it takes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opreg.runtime import dispatch

WORKSPACE = "_workspace"
_TEMPORARY_BYTES = 64 * 1024  # kTemporaryBytes


class Parameter(NamedTuple):
    kind: str  # tensor, scalar, extents, strides, subscript_stride or offset
    subject: str  # the tensor, scalar or port; for extents, the group
    along: str = ""  # the group of strides, or the number of a subscript


class Launch(NamedTuple):
    """That of one step, or of several in a row."""

    name: str  # its namespace, if the op has several
    steps: tuple[int, ...]
    parameters: tuple[Parameter, ...]
    temporaries: int  # in its workspace
    variants: tuple[str, ...] = ()  # those that take it, unless all do


# A tensor's name, a number, or one integer for each run of a group.
Value = str | float | tuple[int, ...]


class Calls(NamedTuple):
    arguments: list[tuple[str, list[Value]]]  # for the op's entry point: a key, and all but the stream
    scratch: dict[str, int]  # the bytes of each tensor that they need besides the op's own


def taken(
    signature: dispatch.Signature, launches: Sequence[Launch], plan: dispatch.Plan
) -> list[tuple[Launch, list[dispatch.Plan]]]:
    """The launches that have work to do, each with the plans of its steps."""
    plans = dict(dispatch.step_plans(signature, plan, with_empty=True))
    own = [each for each in launches if plans and (not each.variants or plan.variant in each.variants)]
    found = [(launch, [plans[number] for number in launch.steps]) for launch in own]
    return [(launch, steps) for launch, steps in found if not all(step.empty for step in steps)]


def calls_for(signature: dispatch.Signature, launches: Sequence[Launch], plan: dispatch.Plan) -> Calls:
    calls = Calls([], {})
    for launch, steps in taken(signature, launches, plan):
        for step in steps:
            for name in sorted(step.tensors.keys() - plan.tensors.keys() - step.constants.keys()):
                dtype, shape, _ = step.tensors[name]
                calls.scratch[name] = math.prod(max(n, 1) for n in shape) * dispatch.ITEMSIZE[dtype]
        given = _values(launch.parameters, plan, steps)
        if launch.temporaries:
            given.append(WORKSPACE)
            calls.scratch[WORKSPACE] = max(
                calls.scratch.get(WORKSPACE, 0), launch.temporaries * _TEMPORARY_BYTES
            )
        key = " ".join([*plan.dtypes.values(), *plan.words.values(), launch.name]).strip()
        calls.arguments.append((key, given))
    return calls


def runs_of(steps: Sequence[dispatch.Plan]) -> dict[str, list[dispatch.Run]]:
    """By group. The steps that have one share its parameters, so it collapses only as far as all allow."""
    runs = {}
    for group in dict.fromkeys(group for step in steps for group in step.groups):
        having = [step for step in steps if group in step.groups]
        ports = {name: port for step in having for name, port in step.ports.items()}
        runs[group] = dispatch.collapse(having[0]._replace(ports=ports), [group])
    return runs


def _values(
    parameters: Sequence[Parameter], plan: dispatch.Plan, steps: Sequence[dispatch.Plan]
) -> list[Value]:
    runs, ports = runs_of(steps), {name: port for step in steps for name, port in step.ports.items()}
    found: list[Value] = []
    for kind, subject, along in parameters:
        if kind == "tensor":  # a gather would read the first element even of a table that has none
            is_empty = subject in plan.tensors and 0 in plan.tensors[subject].shape
            found.append(0 if is_empty else plan.constants.get(subject, subject))
        elif kind == "scalar":
            found.append(plan.scalars[subject])
        elif kind == "extents":
            found.append(tuple(run.extent for run in runs[subject]))
        elif kind == "strides":
            found.append(tuple(run.strides[subject] for run in runs[along]))
        elif kind == "subscript_stride":
            found.append(ports[subject].subscripts[int(along)])
        else:
            found.append(ports[subject].offset)
    return found
