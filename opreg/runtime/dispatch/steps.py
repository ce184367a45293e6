"""The plan of each step of a call. A backend launches a step as it would an op of a single step."""

from collections.abc import Sequence

from .plan import Plan, Port, View, dense_strides
from .shapes import rest_rank, spelt_axes
from .signature import Access, Signature, Step


def step_plans(
    signature: Signature, plan: Plan, with_empty: bool = False, like_operands: bool = False
) -> list[tuple[int, Plan]]:
    """The steps that have work to do, in order, each with its position among the signature's.

    A step's `tensors` ends in its temporaries. One of those is the same tensor in every step that names it.
    `with_empty` also gives those that have none, for a launch of several steps. A temporary is row-major, or
    with `like_operands` has the order in memory of an operand with all its axes, as one written `@dim` may.
    """
    if plan.empty:
        return []
    if not signature.steps:
        return [(0, plan)]
    taken = [(k, s) for k, s in enumerate(signature.steps) if not s.variants or plan.variant in s.variants]
    plans = [(number, _plan_of(step, plan, like_operands)) for number, step in taken]
    return [(number, own) for number, own in plans if with_empty or not own.empty]


def _plan_of(step: Step, plan: Plan, like_operands: bool) -> Plan:
    rank = rest_rank(plan.extents)
    twins = {twin: plan.extents[axis] for access in step.reads for axis, twin in access.renamed}
    plan = plan._replace(extents={**plan.extents, **twins})
    tensors, sources = dict(plan.tensors), dict(plan.ports)
    for name, dtype, declared in step.temporaries:
        axes = spelt_axes(declared, rank)
        if like_operands:
            axes = _in_memory_order(axes, plan)
        shape = tuple(plan.extents[axis] for axis in axes)
        tensors[name] = View(dtype, shape, dense_strides(shape))
        strides = {
            a: stride for a, stride in zip(axes, dense_strides(shape), strict=True) if plan.extents[a] != 1
        }
        sources[name] = Port(name, 0, 0, strides)
    ports = {access.port: _port(access, sources[access.source]) for access in (*step.reads, *step.writes)}

    def has_elements(access: Access) -> bool:
        return all(plan.extents[axis] for axis in (*access.subscripts, *ports[access.port].strides))

    groups = {group.name: tuple(spelt_axes(group.axes, rank)) for group in step.groups}
    looped = [axis for group in step.groups if not group.reduced for axis in groups[group.name]]
    written = [access for access in step.writes if 0 not in tensors[str(ports[access.port].tensor)].shape]
    empty = _has_zero(looped, plan) or not any(map(has_elements, written))
    # No index into an empty axis is in range, but a kernel would still read the first element.
    constants = dict(plan.constants)
    for access in step.reads:
        if _has_zero(access.subscripts, plan):
            stand_in = f"_no_{access.source}"
            tensors[stand_in] = View(tensors[str(ports[access.port].tensor)].dtype, (), ())
            constants[stand_in] = 0
            ports[access.port] = Port(stand_in, 0, 0, {}, 0, (0,) * len(access.subscripts))
    return plan._replace(tensors=tensors, constants=constants, groups=groups, ports=ports, empty=empty)


def _in_memory_order(axes: list[str], plan: Plan) -> list[str]:
    moving = [axis for axis in axes if plan.extents[axis] != 1]
    for port in reversed(plan.ports.values()):
        if port.tensor and len(moving) > 1 and all(axis in port.strides for axis in moving):
            return sorted(axes, key=lambda axis: -port.strides.get(axis, 0))
    return axes


def _has_zero(axes: Sequence[str], plan: Plan) -> bool:
    return any(plan.extents[axis] == 0 for axis in axes)


def _port(access: Access, source: Port) -> Port:
    names = dict(access.renamed)
    return source._replace(
        strides={
            names.get(a, a): stride for a, stride in source.strides.items() if a not in access.subscripts
        },
        subscripts=tuple(source.strides.get(axis, 0) for axis in access.subscripts),
    )
