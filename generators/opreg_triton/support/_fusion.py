"""Run all the steps of a call in one launch: each program takes its part of one step after another."""

import copy
import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import triton.language as tl

from ._axes import Axis
from ._launches import Launch
from ._nests import NestCall
from ._schedule import ceil_div
from ._step_axes import block_of, fused_name, place_of

_LONGEST_WAIT = 16  # tiles that one program may take in turn, while other cores have nothing to do
_JOINT_SLACK = 8  # a joint kernel may give the busiest core one more tile in this many


class Joint(NamedTuple):
    """On Ascend, some steps have one loop over the axes that they share, and load its values once."""

    kernel: Any
    steps: tuple[int, ...]
    axes: tuple[str, ...]

    def suits(self, calls: Mapping[int, NestCall]) -> bool:
        """Whether the steps cut the shared axes alike, and those alone give all cores their part."""
        if not calls.keys() >= set(self.steps) or calls[self.steps[0]].machine.arch == "cuda":
            return False
        own, tokens = self._with_equal_tokens(calls)
        first, shared = own[0], own[0].axes.of(self.axes)
        if any(tokens in list(call.tile.blocks)[:-1] for call in own):
            return False
        for one, other in combinations(own, 2):
            in_both = [axis for axis in one.axes.looped if axis in other.axes.looped and axis != tokens]
            if any(_cut(one, axis) != _cut(other, axis) for axis in in_both):
                return False
        inner = sum(call.tile.trips(call.extents, [a for a in call.grid if a not in shared]) for call in own)
        busiest = first.dealt(first.tile.trips(first.extents, shared)) * inner
        apart = sum(call.tiles_each for call in own)
        return busiest <= apart + apart // _JOINT_SLACK

    def launch(self, calls: Mapping[int, NestCall], values: Mapping[str, Any], fused: Launch) -> Launch:
        """`values` has the fused kernel's arguments. A tile that has fewer axes gets one of 1 for each."""
        values = dict(values)
        own, tokens = self._with_equal_tokens(calls)
        first = own[0]
        values["RANK"] = rank = max(len(call.tile.blocks) for call in own)
        for call in own:
            for axis in call.axes.looped:
                block, place = _cut(call, axis)
                values[block_of(axis)] = block
                values[place_of(axis)] = None if place is None else rank - 1 - place
        if tokens in first.tile.blocks:
            values[place_of(tokens)] = 0
        for name in ("INDEX", "ROW_INDEX"):
            is_wide = any(values.get(fused_name(name, step)) == tl.int64 for step in self.steps)
            values[name] = tl.int64 if is_wide else tl.int32
        n_tiles = first.tile.trips(first.extents, first.axes.of(self.axes))
        values["tiles_each"] = first.dealt(n_tiles)
        programs = max(fused.programs, ceil_div(n_tiles, values["tiles_each"]))
        return Launch(self.kernel, programs, fused.tiling, tuple(map(values.get, self.kernel.arg_names)))

    def _with_equal_tokens(self, calls: Mapping[int, NestCall]) -> tuple[list[NestCall], Axis]:
        """The steps, each with the shortest of their tiles along the outermost axis, and that axis."""
        own = [copy.copy(calls[step]) for step in self.steps]
        tokens = own[0].axes.of(self.axes[:1])[-1]
        shortest = min(call.tile.blocks.get(tokens, 1) for call in own)
        for call in own:
            blocks = {**call.tile.blocks, tokens: shortest}
            if shortest == 1:
                del blocks[tokens]
            call.tile = call.tile._replace(blocks=blocks)
            call.tiles_each = call.dealt(call.tile.trips(call.extents, call.grid))
        return own, tokens


class Fused(NamedTuple):
    kernel: Any
    members: Mapping[int, Any]  # by step, the kernel that it calls
    # If a step reads what another wrote: the spec's axis of which a program takes the same stretch in each.
    along: str | None = None
    joint: Joint | None = None

    def launch(self, calls: Mapping[int, NestCall]) -> Launch | None:
        """None if some step needs another program, or more cores than this would give it."""
        is_member = [call.kernels == (self.members.get(step),) for step, call in calls.items()]
        if len(calls) < 2 or not all(is_member) or any(call.surplus for call in calls.values()):
            return None
        if any(call.tiling.layout == "whole" for call in calls.values()):  # it leaves the others no room
            return None
        if self.along and not (calls := _in_stretches(calls, self.along)):
            return None
        values: dict[str, Any] = {}
        launches = {step: call.work().launches[0] for step, call in calls.items()}
        for step, launch in launches.items():
            for name, value in zip(launch.kernel.arg_names, launch.args, strict=True):
                earlier = values.setdefault(fused_name(name, step), value)
                if earlier is not value and earlier != value:  # an attribute may be NaN
                    return None  # as where `...` collapses in one step and not in another
        tiling = max((launch.tiling for launch in launches.values()), key=lambda tiling: tiling.columns)
        if any(launch.tiling.layout == "strided" for launch in launches.values()):
            tiling = tiling._replace(layout="strided")
        programs = max(launch.programs for launch in launches.values())
        fused = Launch(self.kernel, programs, tiling, tuple(map(values.get, self.kernel.arg_names)))
        return self.joint.launch(calls, values, fused) if self.joint and self.joint.suits(calls) else fused


def _cut(call: NestCall, axis: Axis) -> tuple[int, int | None]:
    """The tile's length along an axis, and how many of its axes lie inside that one."""
    blocks = call.tile.blocks
    return (blocks[axis], list(blocks).index(axis)) if axis in blocks else (1, None)


def _in_stretches(calls: Mapping[int, NestCall], along: str) -> dict[int, NestCall]:
    """The step with most elements sets the stretch. Tiles are powers of two, so all divide it."""
    heaviest = max(calls.values(), key=lambda call: math.prod(call.extents[a] for a in call.axes.looped))
    *outer, axis = heaviest.axes.of([along])
    if any(call.extents[each] != 1 for call in calls.values() for each in outer):
        return {}
    extent, block, machine = heaviest.extents[axis], heaviest.tile.blocks.get(axis, 1), heaviest.machine
    stretch = block if machine.arch == "cuda" else block * ceil_div(ceil_div(extent, block), machine.cores)
    found = {step: call.in_stretches(axis, block, stretch) for step, call in calls.items()}
    is_idle = ceil_div(extent, stretch) < machine.cores and not heaviest.axes.signature.batch_invariant
    waits = [call.tiles_each > max(_LONGEST_WAIT, 2 * calls[step].tiles_each) for step, call in found.items()]
    return {} if is_idle and any(waits) else found
