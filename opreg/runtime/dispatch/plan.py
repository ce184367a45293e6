"""One call, as a kernel sees it: extents, and a walk over each tensor. Strides and offsets count elements."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .signature import MAX_RANK, Signature


class View(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Port(NamedTuple):
    """A walk over one tensor, or one part of it.

    An index port has no tensor: its offset at each point is the index.
    """

    tensor: str | None
    offset: int
    part: int
    strides: Mapping[str, int]  # by axis; there is none for an axis along which the port stays put
    segment: int = 0
    subscripts: tuple[int, ...] = ()  # the stride for each of the kernel's own subscripts


class Plan(NamedTuple):
    dtypes: dict[str, str]  # by type variable
    tensors: dict[str, View]  # inputs, then outputs
    constants: dict[str, float]  # inputs left out or given as numbers; pass a float one on as float32
    scalars: dict[str, Any]  # attributes, size_AXIS (int), count_AXIS (float), and the derived ones
    extents: dict[str, int]  # by axis; `...` stands for "...-1", "...-2" and so on
    groups: dict[str, tuple[str, ...]]  # the keys of `extents` that each group has in this call
    ports: dict[str, Port]
    empty: bool  # no output has an element, so there is nothing to launch
    words: dict[str, str]  # the values of the word attributes

    @property
    def variant(self) -> str:
        """Such as "float16-int64-mean"."""
        return "-".join([*self.dtypes.values(), *self.words.values()])

    def extent_of(self, group: str) -> int:
        return math.prod(self.extents[axis] for axis in self.groups[group])


class Run(NamedTuple):
    """Axes that every port steps over evenly, as one."""

    extent: int
    strides: Mapping[str, int]  # by port


def collapse(plan: Plan, groups: Iterable[str]) -> list[Run]:
    """The fewest runs that cover these groups, outermost in memory first. There is at least one.

    A dense [2, 3, 4] is one run of 24. Beside a bias of [4] it is a run of 6 and a run of 4.
    """
    # The port that spans most axes sets the order; among equals, the last output.
    stored = [port.strides for port in plan.ports.values() if port.tensor]
    leader = max(reversed(stored), key=len)
    wanted = {axis for group in groups for axis in plan.groups[group]}
    axes = [axis for axis, extent in plan.extents.items() if axis in wanted and extent != 1]
    runs: list[Run] = []
    for axis in sorted(axes, key=lambda axis: -leader.get(axis, math.inf)):
        extent = plan.extents[axis]
        strides = {name: port.strides.get(axis, 0) for name, port in plan.ports.items()}
        if runs and runs[-1].strides == {name: stride * extent for name, stride in strides.items()}:
            extent *= runs.pop().extent
        runs.append(Run(extent, strides))
    if len(runs) > MAX_RANK:
        raise ValueError(f"{len(runs)} axes remain after collapsing, and the limit is {MAX_RANK}")
    return runs or [Run(1, dict.fromkeys(plan.ports, 0))]


def kept_and_reduced(signature: Signature, plan: Plan) -> tuple[list[Run], list[Run]]:
    """The runs of the whole grid, and those of a row. There are none of the second if nothing is reduced."""
    kept = collapse(plan, [group.name for group in signature.groups if not group.reduced])
    reduced = [group.name for group in signature.groups if group.reduced]
    return kept, collapse(plan, reduced) if reduced else []


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape)))
