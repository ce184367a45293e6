"""An op's programs. The scheduler has rules and no search, and gives every backend the same loops."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from opreg.ir import SCANS, Graph, Node
from opreg.runtime.dispatch import Group
from opreg.schedule.online import joined
from opreg.schedule.place import place
from opreg.schedule.program import Loop, Program, Stage
from opreg.schedule.running import settled
from opreg.schedule.skip import skipping
from opreg.schedule.split import closing, split
from opreg.schedule.variance import in_one_loop


@dataclass(frozen=True)
class Schedule:
    """`online` asks for the Online rule, whose programs need `Carry` and the reduction of a trip's tile.

    They take no empty row, unless `length` is a scalar that has the row's extent.
    """

    graph: Graph
    online: bool = False
    length: Node | None = None
    skips_loops: bool = False  # the backend leaves out a loop whose gate is shut, so a variance may need one

    @property
    def row(self) -> Group | None:
        return self.graph.space.row

    @cached_property
    def held(self) -> Program:
        """One tile holds a whole row. An op that reduces nothing has only this program."""
        return Program("held", (place("held", self.graph, held=[self.row] if self.row else []),))

    @cached_property
    def streamed(self) -> Program | None:
        """One core loops over a row, once for each level of reductions and once more to store it."""
        return _finished(Program("streamed", (self._looping,))) if self.row else None

    @cached_property
    def split(self) -> Program | None:
        """Several cores share a row, for calls with fewer rows than cores, unless its trips have an order."""
        is_ordered = self.graph.carried or any(node.op in SCANS for node in self.graph.nodes)
        if not self.reducing or is_ordered:
            return None
        return _finished(split(self._looping.graph, self.reducing))

    @cached_property
    def closing(self) -> Stage | None:
        """In place of a split variance's second stage, which has seldom anything to do, and of its third."""
        stages = self.split.stages if self.split else ()
        if len(stages) != 3 or stages[2].shared or not stages[1].loops[-1].rare_gate:
            return None
        return skipping(settled(closing(self._looping.graph, self.reducing)))

    @cached_property
    def reducing(self) -> tuple[Loop, ...]:
        """The loops in which a streamed row is reduced."""
        body = self._looping.body if self.row else ()
        return tuple(loop for loop in body if isinstance(loop, Loop) and loop.reductions)

    @cached_property
    def _looping(self) -> Stage:
        if self.online and self.row:
            row = frozenset(self.row.axes)
            graph = in_one_loop(self.graph, row) if self.skips_loops else self.graph
            return place("streamed", joined(graph, row, self.length))
        return place("streamed", self.graph)

    def programs(self, longest_held: int = 0, shortest_split: int = 0) -> tuple[Program, ...]:
        """Those that a call can need, given the spec's bound on a row and a backend's own two lengths."""
        longest = self.row.bound if self.row and self.row.bound else math.inf
        needed = [self.held]
        if self.streamed and longest > longest_held:
            needed.append(self.streamed)
            if self.split and longest >= shortest_split:
                needed.append(self.split)
        return tuple(needed)


def schedule(
    graph: Graph, online: bool = False, length: Node | None = None, skips_loops: bool = False
) -> Schedule:
    return Schedule(graph, online, length, skips_loops)


def _finished(program: Program) -> Program:
    return replace(program, stages=tuple(skipping(settled(stage)) for stage in program.stages))
