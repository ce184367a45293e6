"""The tile and program that `Space::Tiled` in launch.h gives a call. Each gtest checks that they agree."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opreg.runtime.dispatch import Group, Plan, collapse
from opreg.testing import Tiling
from opreg_pto_isa.subscripts import Window

MIN_PITCH, WIDEST_DOWN, FEWEST_SPLIT_TRIPS = 32, 128, 8
SIMULATED_CORES = 4


class _Axis(NamedTuple):
    extent: int
    reduced: bool
    strides: list[int]  # of the tensors
    by_row: bool = False  # it may not run along a tile's rows


def line_lanes(lanes: int) -> int:
    """At most half a tile, so that a line of int64 fits a transfer buffer."""
    return min(lanes // 2, 1024)


def tiling(
    groups: Sequence[Group],
    by_row: Collection[str],
    windows: Collection[Window],
    plan: Plan,
    lanes: int,
    cores: int,
    programs: Sequence[str],
) -> Tiling:
    tensors = [name for name, port in plan.ports.items() if port.tensor]
    reduces = any(group.reduced for group in groups)

    def is_by_row(group: str, extent: int) -> bool:
        strides = {plan.ports[port].subscripts[number] for port, number, along in windows if group in along}
        return group in by_row or (bool(strides) and (strides != {1} or extent < MIN_PITCH))

    axes = [
        _Axis(
            run.extent,
            group.reduced,
            [run.strides[name] for name in tensors],
            is_by_row(group.name, run.extent),
        )
        for group in reversed(groups)
        if not group.by_one
        for run in reversed(collapse(plan, [group.name]))
    ]
    axes += [_Axis(1, False, [0] * len(tensors)), _Axis(1, reduces, [0] * len(tensors))]

    dense = [axis for axis in axes if set(axis.strides) <= {0, 1} and not axis.by_row]
    column = max(dense, key=lambda axis: (axis.reduced and axis.extent > 1, axis.extent))
    down = reduces and not column.reduced
    others = [axis for axis in axes if axis is not column and axis.reduced == down]
    row = max(others, key=lambda axis: axis.extent if _can_stack(column, axis) else 0)

    def rows(pitch: int) -> int:
        return min(lanes // pitch, line_lanes(lanes) // MIN_PITCH if column.reduced else lanes)

    def tiles(pitch: int) -> int:
        return math.ceil(column.extent / pitch) * math.ceil(row.extent / rows(pitch))

    def count(reduced: bool) -> int:
        extents = [
            axis.extent for axis in axes if axis.reduced == reduced and axis is not column and axis is not row
        ]
        cuts = [
            (axis.extent, step) for axis, step in ((column, across), (row, tall)) if axis.reduced == reduced
        ]
        return math.prod(extents) * math.prod(math.ceil(extent / step) for extent, step in cuts)

    turns = math.prod(plan.extent_of(group.name) for group in groups if group.by_one)
    if down:
        is_short = math.prod(axis.extent for axis in axes if axis.reduced) < FEWEST_SPLIT_TRIPS
        widest = min(512, line_lanes(lanes)) if is_short else WIDEST_DOWN
    else:
        widest = WIDEST_DOWN if turns > 1 and not reduces else lanes
    pitch = MIN_PITCH
    for wider in (128, 512, lanes):
        is_better = column.reduced or tiles(wider) <= tiles(pitch)
        if wider <= widest and pitch < column.extent and is_better:
            pitch = wider
    across, tall = _even_step(column.extent, pitch, min(pitch, 256)), _even_step(row.extent, rows(pitch), 1)
    while not down and tall > 1 and count(reduced=False) < cores:
        tall //= 2

    cuts, trips = (
        [(column.extent, across if column.extent > pitch else pitch), (row.extent, tall)],
        count(reduced=True),
    )
    if len(programs) == 1 or (programs[0] == "held" and column.reduced and trips == 1):
        return Tiling(programs[0], cuts)
    is_split = "split" in programs and trips >= FEWEST_SPLIT_TRIPS and 2 * count(reduced=False) <= cores
    return Tiling("split" if is_split else "streamed", cuts)


def _can_stack(column: _Axis, row: _Axis) -> bool:
    return all(
        down == 0 or (column.extent if across else 1) <= down < 2**28
        for across, down in zip(column.strides, row.strides, strict=True)
    )


def _even_step(extent: int, most: int, multiple: int) -> int:
    if extent <= most:
        return max(extent, 1)
    return math.ceil(math.ceil(extent / math.ceil(extent / most)) / multiple) * multiple
