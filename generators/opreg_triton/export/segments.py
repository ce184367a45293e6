"""The segments of a packed input, such as the queries, keys and values of one projection."""

from dataclasses import replace
from typing import NamedTuple

from opreg.ir import Graph
from opreg.op import Op, StepGraphs
from opreg.runtime.dispatch import Dim, Operand, Signature
from opreg_triton.export.dense import Place


class Segment(NamedTuple):
    """One of a tensor's last axis."""

    tensor: Operand
    number: int

    @property
    def start(self) -> str:
        """The kernel's parameter for where it starts."""
        return f"{self.tensor.name}_start"

    @property
    def width(self) -> str:
        """And that for the length of the whole axis."""
        return f"{self.tensor.name}_width"

    def told(self, place: Place) -> Place:
        """A port's place in terms of those two, and so the same whichever segment it is."""
        strides = {
            axis: [self.width if " + " in factor else factor for factor in factors]
            for axis, factors in place.strides.items()
        }
        return Place(place.tensor, [[self.start], *place.start[self.number :]], strides)


def lone_segments(signature: Signature, sources: set[str]) -> list[Segment]:
    """Of each packed tensor of which these ports see just one segment, that one."""
    found = []
    for operand in signature.operands:
        numbers = {window.segment for window in operand.windows if window.port in sources}
        is_packed = [bool(dim.segments) for dim in operand.shape]
        if len(numbers) == 1 and any(is_packed[-1:]) and not any(is_packed[:-1]):
            found.append(Segment(operand, *numbers))
    return found


class Copy(NamedTuple):
    """An output that is a segment of an input's last axis, element for element."""

    output: Operand
    source: Operand
    segment: int


def copies_of(op: Op) -> list[Copy]:
    """Those that are copies in every variant."""
    found = []
    for source in op.signature.inputs:
        is_plain = source.default is None and not any(dim.at or dim.broadcasts for dim in source.shape)
        if not is_plain or any(output.updates == source.name for output in op.signature.outputs):
            continue
        for segment in range(len(source.shape[-1].segments) if source.shape else 0):
            options = [Copy(output, source, segment) for output in op.signature.outputs]
            found += [each for each in options if _lines_up(each) and _is_stored_as_loaded(op, each)]
    return found


def without_copies(step: StepGraphs, copies: list[Copy]) -> StepGraphs:
    """It has no graphs if it did nothing else."""
    ports = {port for each in copies for port in each.output.ports}
    copied = {port for port, access in step.accesses.items() if access.source in ports}
    graphs = {}
    for variant, graph in step.graphs.items():
        stores = {port: node for port, node in graph.stores.items() if port not in copied}
        if stores:
            graphs[variant] = replace(graph, stores=stores).pruned()
    return replace(step, graphs=graphs) if copied else step


def _lines_up(copy: Copy) -> bool:
    """Whether the output has the segment's elements in the same order, and in the same dtype."""
    output, source = copy.output, copy.source
    if (
        output.updates
        or output.shapes
        or output.reduced
        or any(dim.at or dim.segments for dim in output.shape)
    ):
        return False
    shape = (*source.shape[:-1], source.shape[-1].segments[copy.segment])
    return output.dtype == source.dtype and _factors(output.shape) == _factors(shape)


def _factors(shape: tuple[Dim, ...]) -> list[str | int]:
    return [factor for dim in shape for factor in dim.factors if factor != 1]


def _is_stored_as_loaded(op: Op, copy: Copy) -> bool:
    read = [window.port for window in copy.source.windows if window.segment == copy.segment]
    return all(_loads(variant.graph, copy.output) == read for variant in op.variants)


def _loads(graph: Graph, output: Operand) -> list[str | None]:
    """For each of an output's ports, the port whose plain load it stores, if any."""
    stored = [graph.stores.get(port) for port in output.ports]
    return [node.value if node and node.op == "load" and not node.args else None for node in stored]
