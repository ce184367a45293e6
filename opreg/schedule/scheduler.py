"""An op's programs. The scheduler has rules and no search, and gives every backend the same loops."""

import math
from dataclasses import dataclass
from functools import cached_property

from opreg.dtypes import INTEGER_RANGES
from opreg.ir import SCANS, Graph, Node
from opreg.runtime.dispatch import Group
from opreg.schedule.place import place
from opreg.schedule.program import Loop, Program
from opreg.schedule.split import split


@dataclass(frozen=True)
class Schedule:
    graph: Graph

    @cached_property
    def row(self) -> Group | None:
        """The group that is reduced."""
        return next((group for group in self.graph.space.groups if group.reduced), None)

    @cached_property
    def held(self) -> Program:
        """One tile holds a whole row. An op that reduces nothing has only this program."""
        return Program("held", (place("held", self.graph, held=[self.row] if self.row else []),))

    @cached_property
    def streamed(self) -> Program | None:
        """One core loops over a row, once for each level of reductions and once more to store it."""
        return Program("streamed", (place("streamed", self.graph),)) if self.row else None

    @cached_property
    def split(self) -> Program | None:
        """Several cores share a row, for calls with fewer rows than cores, unless its trips have an order."""
        is_ordered = self.graph.carried or any(node.op in SCANS for node in self.graph.nodes)
        return split(self.graph, self.reducing) if self.reducing and not is_ordered else None

    @cached_property
    def reducing(self) -> tuple[Loop, ...]:
        """The loops in which a streamed row is reduced."""
        body = self.streamed.stages[0].body if self.streamed else ()
        return tuple(loop for loop in body if isinstance(loop, Loop) and loop.reductions)

    def programs(self, longest_held: int = 0, shortest_split: int = 0) -> tuple[Program, ...]:
        """Those that a call can need, given the spec's bound on a row and a backend's own two lengths."""
        longest = self.row.bound if self.row and self.row.bound else math.inf
        needed = [self.held]
        if self.streamed and longest > longest_held:
            needed.append(self.streamed)
            if self.split and longest >= shortest_split:
                needed.append(self.split)
        return tuple(needed)


def schedule(graph: Graph) -> Schedule:
    return Schedule(graph)


def identity(reduction: Node) -> float:
    """The value that padding must take, and an accumulator start from."""
    lowest, highest = INTEGER_RANGES.get(reduction.dtype, (-math.inf, math.inf))
    return {"amax": lowest, "cummax": lowest, "amin": highest, "cummin": highest}.get(reduction.op, 0)
