"""CUDA's kernel for the position of a long row's extreme, as in `argmax`."""

from typing import NamedTuple

from opreg.emit.families import Family
from opreg.emit.infix import indented
from opreg.ir import Node
from opreg.op import Op
from opreg.schedule import Carry, Let, Loop, Program, Stage, lets_in
from opreg_triton.padding import is_first_position
from opreg_triton.strided.kernels import RowWalker
from opreg_triton.walker import Kernel

_SUMMARY = "For longer rows. Each lane keeps its own extreme, so a trip reduces nothing."


class _Search(NamedTuple):
    """A loop that carries only an extreme and its first position."""

    loop: Loop
    peak: Carry
    position: Carry
    of_tile: Node  # the extreme of one trip


def position_kernels(op: Op, family: Family, streamed: Program, stem: str) -> dict[str, Kernel]:
    """By field of the family. There are none for any other op."""
    (stage,) = streamed.stages
    search = _search_in(stage.loops[0], str(op.signature.reduced)) if len(stage.loops) == 1 else None
    if search is None:
        return {}
    return {"by_lane": ByLaneWalker(op, family, stage, search).written(f"{stem}_by_lane", _SUMMARY)}


def _search_in(loop: Loop, axis: str) -> _Search | None:
    carries = [statement for statement in loop.body if not isinstance(statement, Let)]
    reductions = [let.node for let in lets_in(loop.body) if let.node.reduces]
    match carries, reductions:
        case [Carry() as peak, Carry() as position], [of_tile, first] if is_first_position(first, axis):
            return _Search(loop, peak, position, of_tile) if of_tile.dtype == "float32" else None
    return None


class ByLaneWalker(RowWalker):
    def __init__(self, op: Op, family: Family, stage: Stage, search: _Search) -> None:
        super().__init__(op, family, stage)
        self.search = search

    def start_carried(self, leaf: Node) -> list[str]:
        """A lane's position is the start of the trip in which it met its extreme."""
        first = self.identity(leaf) if leaf is self.search.peak.leaf else "0"
        return [
            f"{self.accumulator(leaf)} = tl.full({self.accumulator_shape()}, {first}, {self.type_name(leaf)})"
        ]

    def loop(self, loop: Loop) -> list[str]:
        _, peak, position, of_tile = self.search
        peaks, starts = self.accumulator(peak.leaf), self.accumulator(position.leaf)
        start, scores, is_better = map(self.local, ("start", "scores", "is_better"))
        needed = self.stage.graph.needed_for(of_tile.args)
        self.last_loop = Loop(loop.group, tuple(let for let in lets_in(loop.body) if let.node in needed))
        reading = super().loop(self.last_loop)
        no_better = "<=" if of_tile.op == "amax" else ">="
        keeping = [
            f"{scores} = {self.padded(of_tile)}",
            "# The first NaN beats everything.",
            f"{is_better} = ~({scores} {no_better} {peaks}) & ({peaks} == {peaks})",
            f"{peaks} = tl.where({is_better}, {scores}, {peaks})",
            f"{starts} = tl.where({is_better}, tl.cast({start}, tl.int32), {starts})",
        ]
        highest, is_tied = self.name(peak.leaf), self.local("is_tied")
        lanes = self.along_columns("").replace(".to(INDEX)", "")
        candidates = f"tl.where({is_tied}, {starts} + {lanes}, {self.identity(position.leaf)})"
        return [
            *reading,
            *indented(keeping),
            f"{highest} = {self.across(of_tile, peaks)}",
            f"{is_tied} = ({peaks} == {highest}) | ({peaks} != {peaks})",
            f"{self.name(position.leaf)} = tl.reduce({candidates}, {self.reduced_axis}, "
            f"{self.functions}combine_amin, keep_dims=True)",
        ]
