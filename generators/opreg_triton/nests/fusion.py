"""One kernel that calls those of all an op's steps, where they share their outermost axis."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from opreg.emit import Names
from opreg.ir import SCATTERS, Node
from opreg.op import Op, StepGraphs, Variant
from opreg.schedule.subscripts import subscripts_of
from opreg_triton.nests.joint import joint_kernel
from opreg_triton.support._step_axes import fused_name
from opreg_triton.walker import Kernel, Written

_SUMMARY = "All the steps in one launch. A step that has nothing to do gets None."


class _Touch(NamedTuple):
    """One step's load or store."""

    step: int
    memory: str
    writes: bool
    # What keeps programs apart: the shared axis, or an index along it whose values do not repeat.
    kept_apart_by: str | None


def fused_source(op: Op, by_step: Mapping[int, Written], variants: Sequence[Variant]) -> Written:
    found: dict[tuple[str, ...], tuple[Variant, dict[int, Kernel]]] = {}
    for variant in variants:
        members = {number: own.firsts[variant] for number, own in by_step.items() if variant in own.firsts}
        steps = op.steps_of(variant)
        if len(steps) == len(members) > 1 and _waits(op, steps, variant) is not None:
            found.setdefault(tuple(kernel.name for kernel in members.values()), (variant, members))
    kernels, descriptions, imported, names = [], [], {"Fused"}, Names(())
    for variant, members in found.values():
        steps, stem = [op.steps[number] for number in members], "_".join([op.name, *variant.words.values()])
        waits = _waits(op, steps, variant) or set()
        fused = _calling(Kernel(names.fresh(f"{stem}_fused"), _SUMMARY, [], [], []), members, waits)
        kernels.append(fused)
        listed = ", ".join(f"{number}: {kernel.name}" for number, kernel in members.items())
        arguments = [fused.name, f"{{{listed}}}"]
        families = {number: by_step[number].lowered[variant] for number in members}
        if waits:
            arguments.append(f"along={_outermost(steps[0])!r}")
        elif joint := joint_kernel(op, families, members, names.fresh(f"{stem}_joint")):
            others = {number: kernel for number, kernel in members.items() if number not in joint.steps}
            kernels.append(_calling(joint.kernel, others, waits))
            arguments.append(f"joint=Joint({joint.kernel.name}, steps={joint.steps}, axes={joint.axes})")
            imported.add("Joint")
        descriptions.append(f"Fused({', '.join(arguments)})")
    imports = [f"from ._fusion import {', '.join(sorted(imported))}"] if kernels else []
    return Written(kernels, descriptions, imports)


def _calling(start: Kernel, members: Mapping[int, Kernel], waits: set[int]) -> Kernel:
    """A kernel that goes on to call those of some steps."""
    parameters = _annotations(start)
    body = list(start.body)
    for number, kernel in members.items():
        own = {fused_name(word, number): annotation for word, annotation in _annotations(kernel).items()}
        parameters |= own
        if number in waits:
            body.append("tl.debug_barrier()  # the next step needs the memory that those before it used")
        body += [
            f"if {fused_name('tiles_each', number)} is not None:",
            f"    {kernel.name}({', '.join(own)})",
        ]
    ordered = sorted(parameters, key=lambda parameter: bool(parameters[parameter]))
    unspecialised = dict.fromkeys(
        word for kernel in (start, *members.values()) for word in kernel.unspecialised
    )
    declared = [each + parameters[each] for each in ordered]
    return start._replace(parameters=declared, unspecialised=list(unspecialised), body=body)


def _annotations(kernel: Kernel) -> dict[str, str]:
    """By parameter, what follows its name."""
    declared = [parameter.partition(":") for parameter in kernel.parameters]
    return {word: colon + annotation for word, colon, annotation in declared}


def _outermost(step: StepGraphs) -> str | None:
    first = step.groups[0]
    return first.axes[0] if first.axes and not first.reduced and not first.by_one else None


def _waits(op: Op, steps: Sequence[StepGraphs], variant: Variant) -> set[int] | None:
    """The steps that must wait for earlier ones, or None if one would have to wait for another program."""
    axis = _outermost(steps[0])
    if axis is None or any(_outermost(step) != axis for step in steps):
        return None
    waits = set()
    touches = [touch for step in steps for touch in _touches(op, step, variant, axis)]
    for first, then in combinations(touches, 2):
        if first.step != then.step and first.memory == then.memory and (first.writes or then.writes):
            if first.kept_apart_by is None or first.kept_apart_by != then.kept_apart_by:
                return None
            waits.add(then.step)
    return waits


def _touches(op: Op, step: StepGraphs, variant: Variant, axis: str) -> Iterator[_Touch]:
    graph, updated = step.graphs[variant], op.signature.updated_ports

    def kept_apart_by(port: str, along: frozenset[str], subscripted: Node | None) -> str | None:
        if axis not in along:
            return None
        if subscripted is None or axis in graph.space.strided_axes(port):
            return axis
        for at, subscript in zip(subscripted.at, subscripts_of(subscripted), strict=True):
            if name := _unique_index(op, step, subscript, axis):
                return f"{at} {name}"
        return None

    def memory_of(port: str) -> str:
        source = step.accesses[port].source
        return updated.get(source, source)

    for load in graph.leaves("load"):
        by = kept_apart_by(load.value, load.along, load if load.args else None)
        yield _Touch(step.number, memory_of(load.value), writes=False, kept_apart_by=by)
    for port, node in graph.stores.items():
        by = kept_apart_by(port, graph.space.axes_of(port), node if node.op in SCATTERS else None)
        yield _Touch(step.number, memory_of(port), writes=True, kept_apart_by=by)


def _unique_index(op: Op, step: StepGraphs, subscript: Node, axis: str) -> str | None:
    """The port, if a subscript is an input along the axis that the spec marks `unique`."""
    clamped = _uncast(subscript)  # the core's `where(inside, index, 0)`; a formula's own may repeat a value
    index = _uncast(clamped.args[1]) if clamped.op == "where" else clamped
    if index.op != "load" or index.args or axis not in index.along:
        return None
    declared = op.spec.inputs.get(step.tensors[index.value])
    return str(index.value) if declared and declared.unique else None


def _uncast(node: Node) -> Node:
    return node.args[0] if node.op == "cast" else node
