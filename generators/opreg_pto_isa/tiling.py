"""The tile and program that `Space::Tiled` in launch.h gives a call. Each gtest checks that they agree."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opreg.runtime.dispatch import Group, Plan, collapse
from opreg.testing import Tiling

MIN_PITCH, WIDEST_DOWN, FEWEST_SPLIT_TRIPS = 32, 128, 8
SIMULATED_CORES = 4


class _Axis(NamedTuple):
    extent: int
    reduced: bool
    strides: list[int]  # of the tensors
    by_row: bool = False  # it may not run along a tile's rows
    by_one: bool = False  # nor down them


def line_lanes(lanes: int) -> int:
    """At most half a tile, so that a line of int64 fits a transfer buffer."""
    return min(lanes // 2, 1024)


def tiling(
    groups: Sequence[Group],
    by_row: Collection[str],
    plan: Plan,
    lanes: int,
    cores: int,
    programs: Sequence[str],
) -> Tiling:
    tensors = [name for name, port in plan.ports.items() if port.tensor]
    reduces = any(group.reduced or group.by_one for group in groups)
    axes = [
        _Axis(
            run.extent,
            group.reduced or group.by_one,
            [run.strides[name] for name in tensors],
            by_row=group.name in by_row or group.by_one,
            by_one=group.by_one,
        )
        for group in reversed(groups)
        for run in reversed(collapse(plan, [group.name]))
    ]
    axes += [_Axis(1, False, [0] * len(tensors)), _Axis(1, reduces, [0] * len(tensors))]

    dense = [axis for axis in axes if set(axis.strides) <= {0, 1} and not axis.by_row]
    column = max(dense, key=lambda axis: (axis.reduced and axis.extent > 1, axis.extent))
    down = reduces and not column.reduced
    others = [axis for axis in axes if axis is not column and axis.reduced == down]
    row = max(others, key=lambda axis: axis.extent if _can_stack(column, axis) and not axis.by_one else 0)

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

    pitch = MIN_PITCH
    for wider in (128, 512, lanes):
        is_better = column.reduced or tiles(wider) <= tiles(pitch)
        if wider <= (WIDEST_DOWN if down else lanes) and pitch < column.extent and is_better:
            pitch = wider
    across, tall = _even_step(column.extent, pitch, min(pitch, 256)), _even_step(row.extent, rows(pitch), 1)
    while not down and tall > 1 and count(reduced=False) < cores:
        tall //= 2

    cuts, trips = (
        [(column.extent, across if column.extent > pitch else pitch), (row.extent, tall)],
        count(reduced=True),
    )
    if len(programs) == 1 or (column.reduced and trips == 1):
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
