"""One loop over tokens for all the steps that read the same values of a token, as rope does its angles.

Ascend loads those once, and each step then loops over its own axes, such as the heads of the queries and of
the keys.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opreg.emit.families import Family
from opreg.ir import Graph, Node, Space, axes_along, axes_in
from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import Group, Step
from opreg.schedule import Stage, Statement, schedule
from opreg.schedule.hoisting import looping_over
from opreg_triton.nests.shifts import ShiftWalker
from opreg_triton.nests.source import programs_of
from opreg_triton.nests.subscripts import indexed_axes
from opreg_triton.support._step_axes import StepAxes
from opreg_triton.walker import Kernel

_SUMMARY = "On Ascend, all the steps in one launch. Those that read the same values load them once."


class Joint(NamedTuple):
    kernel: Kernel
    steps: tuple[int, ...]
    axes: tuple[str, ...]  # of its grid


def joint_kernel(
    op: Op, families: Mapping[int, Family], kernels: Mapping[int, Kernel], name: str
) -> Joint | None:
    """From each step's own family and kernel. No step may wait for another."""
    graphs = _merged({number: family.graph for number, family in families.items()})
    shared = _shared_loads(list(graphs.values()))
    graphs = {number: graph for number, graph in graphs.items() if not set(graph.nodes).isdisjoint(shared)}
    if not graphs or any(programs_of(op, families[number])[0].name != "held" for number in graphs):
        return None
    if not (stage := _joint_stage(list(graphs.values()), axes_along(shared))):
        return None
    steps = [op.steps[number] for number in graphs]
    accesses = {access for step in steps for access in step.accesses.values()}
    if len({access.port for access in accesses}) < len(accesses):  # a port's name is its step's own
        return None
    variants = set.intersection(*(set(families[number].variants) for number in graphs))
    family = Family(tuple(variant for variant in op.variants if variant in variants), stage.graph)
    kernel = _JointWalker(op, family, stage, steps).written(name, _SUMMARY)
    # The launcher takes each argument from a step's own launch, by its name.
    if not set(kernel.parameters) <= {each for number in graphs for each in kernels[number].parameters}:
        return None
    return Joint(kernel, tuple(graphs), sum((g.axes for g in stage.grid), ()))


class _JointWalker(ShiftWalker):
    """It sees the steps as one."""

    def __init__(self, op: Op, family: Family, stage: Stage, steps: Sequence[StepGraphs]) -> None:
        groups, declared = stage.graph.space.groups, [op.signature.steps[step.number] for step in steps]
        reads = tuple(access for step in declared for access in step.reads)
        writes = tuple(access for step in declared for access in step.writes)
        signature = op.signature._replace(steps=(*op.signature.steps, Step(groups, reads, writes)))
        whole = replace(
            steps[0],
            groups=groups,
            tensors={port: tensor for step in steps for port, tensor in step.tensors.items()},
            temporaries={name: dtype for step in steps for name, dtype in step.temporaries.items()},
        )
        super().__init__(op, family, stage, whole, axes=StepAxes(signature, len(op.signature.steps)))

    def prefetching(self, bounds: str) -> str:
        return f"range({bounds})"


def _merged(graphs: Mapping[int, Graph]) -> dict[int, Graph]:
    """A value that several have is one node."""
    known: dict[Hashable, Node] = {}
    merged = {}
    for number, graph in graphs.items():
        copies: dict[Node, Node] = {}
        for node in graph.nodes:
            args = tuple(copies[arg] for arg in node.args)
            key = node.op, node.dtype, node.variable, repr(node.value), node.along, node.over, node.at, args
            copies[node] = known.setdefault(key, replace(node, args=args))
        copy = graph.with_copies(copies)
        merged[number] = replace(copy, nodes=tuple(dict.fromkeys(copy.nodes)))
    return merged


def _shared_loads(graphs: Sequence[Graph]) -> list[Node]:
    """Those with subscripts, where Ascend takes the outermost axis by one, or else plain ones along it."""
    by_token = [graph for graph in graphs if indexed_axes(graph) == graph.space.groups[0].axes]
    loads = [load for graph in by_token for load in graph.leaves("load") if load.args]
    plain = [load for graph in graphs if not graph.space.subscripted for load in graph.leaves("load")]
    tokens = graphs[0].space.groups[0].axes[0]
    return _repeated(loads) or _repeated([load for load in plain if tokens in load.along])


def _repeated(loads: Sequence[Node]) -> list[Node]:
    return [load for load in dict.fromkeys(loads) if loads.count(load) > 1]


def _joint_stage(graphs: Sequence[Graph], along: frozenset[str]) -> Stage | None:
    """None unless the steps differ only in further axes of their grids, along which nothing shared varies."""
    stages = [schedule(graph).held.stages[0] for graph in graphs]
    grid, held = tuple(group for group in stages[0].grid if along.intersection(group.axes)), stages[0].held
    body: list[Statement] = []
    for stage in stages:
        own = [group for group in stage.grid if group not in grid]
        if (
            not grid
            or not own
            or stage.loops
            or stage.held != held
            or len(own) + len(grid) != len(stage.grid)
        ):
            return None
        if not along.isdisjoint(axes_in(own)):
            return None
        body += looping_over(Group(own[0].name, sum((group.axes for group in own), ())), stage.body)
    spaces = [graph.space for graph in graphs]
    inner = dict.fromkeys(group for stage in stages for group in stage.grid if group not in grid)
    space = Space(
        (*grid[:1], *inner, *grid[1:], *held),
        sum((space.outputs for space in spaces), ()),
        sum((space.subscripted for space in spaces), ()),
    )
    nodes = tuple(dict.fromkeys(node for graph in graphs for node in graph.nodes))
    stores = {port: node for graph in graphs for port, node in graph.stores.items()}
    prologue = tuple(dict.fromkeys(statement for stage in stages for statement in stage.prologue))
    return Stage("joint", Graph(nodes, stores, space), grid, prologue, tuple(dict.fromkeys(body)), held)
