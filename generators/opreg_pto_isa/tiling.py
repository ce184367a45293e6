"""The tiles that the host code in `common/` gives a call. Each gtest checks that they agree."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opreg.dtypes import ITEMSIZE
from opreg.runtime.dispatch import Plan, Run
from opreg_pto_isa.kernels import TRIPS_PER_LAUNCH, line_lanes
from opreg_pto_isa.step_code import StepCode

MIN_PITCH, WIDEST_DOWN, MOST_SHARERS = 32, 128, 128
CUBE_ROWS, CUBE_COLS, CUBE_DEPTH_BYTES = 128, 256, 512
SIMULATED_CORES = 4

Runs = Mapping[str, Sequence[Run]]  # by group


class _Axis(NamedTuple):
    extent: int
    reduced: bool
    strides: list[int]  # of the tensors
    by_row: bool = False  # it may not run along a tile's rows
    whole: int = 0  # its extent before it was cut into the cores' stretches
    group: str = ""


class Walk(NamedTuple):
    program: str
    cuts: list[tuple[int, int]]  # as a `Tiling` has them
    sizes: dict[str, int]  # the elements of a tile, by group
    tiles: int = 0  # of the busiest core, times its turns
    trips: int = 0
    shares: int = 1


def cube_walk(step: StepCode, plan: Plan, runs: Runs, cores: int) -> Walk | None:
    """As `ProductOf`. None if the product is left to the vector cores."""
    a, b, result = step.product
    spare = Run(1, dict.fromkeys(step.product, 0))
    grid = [run for group in step.step.groups if not group.reduced for run in runs[group.name]]
    row = [run for group in step.step.groups if group.reduced for run in runs[group.name]]

    def longest(candidates: Sequence[Run]) -> Run:
        return max([spare, *candidates], key=lambda run: run.extent)

    m = longest([run for run in grid if run.strides[a] and not run.strides[b]])
    n = longest([run for run in grid if run.strides[b] and not run.strides[a]])
    k = longest(row)
    if m.strides[result] == 1 and n.strides[result] != 1:
        a, b, m, n = b, a, n, m
    has_numbers = any(plan.ports[port].tensor in plan.constants for port in (a, b))
    if has_numbers or any(run.extent == 0 for run in row) or m.extent * n.extent == 1:
        return None
    depth = CUBE_DEPTH_BYTES // ITEMSIZE[plan.tensors[str(plan.ports[a].tensor)].dtype]
    axes, whole = (m, n, k), (CUBE_ROWS, CUBE_COLS, depth)
    steps = [CUBE_ROWS, 1 if n.extent > 1 and n.strides[result] != 1 else CUBE_COLS, depth]

    def has_rows(port: str, outer: int, inner: int) -> bool:
        is_dense = min(axes[inner].extent, steps[inner]) == 1 or axes[inner].strides[port] == 1
        return is_dense and (
            min(axes[outer].extent, steps[outer]) == 1 or 0 < axes[outer].strides[port] < 2**16
        )

    for own, port in enumerate((a, b)):
        while not (has_rows(port, own, 2) or has_rows(port, 2, own)):
            steps[own if axes[own].strides[port] not in range(2**16) and steps[own] > 1 else 2] = 1
    program = "cube" if tuple(steps) == whole else "thin cube"
    batches = math.prod(run.extent for run in grid) // (m.extent * n.extent)
    while steps[1] > 64 and batches * math.ceil(m.extent / steps[0]) * math.ceil(n.extent / steps[1]) < cores:
        steps[1] //= 2
    cuts = [(run.extent, size) for run, size in zip(axes, steps, strict=True)]
    tiles = [
        (name, size) for run, size in zip(axes, steps, strict=True) for name in runs if run in runs[name]
    ]
    return Walk(program, [*cuts, (k.extent, depth // 4)], dict(tiles))


def vector_walk(
    step: StepCode, plan: Plan, runs: Runs, cores: int, programs: Sequence[str], owned: str | None = None
) -> Walk:
    """As `Space::Tiled`, or with an `owned` group, as `Space::Owned`."""
    groups, lanes, reduces = step.step.groups, step.lanes, step.reduces
    axes = _axes(step, plan, runs, cores, owned)
    cores = 1 if owned else cores

    dense = [axis for axis in axes if set(axis.strides) <= {0, 1} and not axis.by_row]
    column = max(dense, key=lambda axis: (axis.reduced and axis.extent > 1, axis.extent))
    is_across = column.reduced if reduces else step.has_lines
    down = reduces and not is_across
    others = [axis for axis in axes if axis is not column and axis.reduced == down]
    row = max(others, key=lambda axis: axis.extent if _can_stack(column, axis) else 0)

    def rows(pitch: int) -> int:
        return min(lanes // pitch, line_lanes(lanes) // MIN_PITCH if is_across else lanes)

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
        is_short = math.prod(axis.extent for axis in axes if axis.reduced) < TRIPS_PER_LAUNCH
        widest = min(512, line_lanes(lanes)) if is_short else WIDEST_DOWN
    else:
        widest = WIDEST_DOWN if turns > 1 and not reduces else lanes
    pitch = MIN_PITCH
    for wider in (128, 512, lanes):
        is_better = is_across or tiles(wider) <= tiles(pitch)
        if wider <= widest and pitch < column.extent and is_better:
            pitch = wider
    across, tall = _even_step(column.extent, pitch, min(pitch, 256)), _even_step(row.extent, rows(pitch), 1)
    while not down and tall > 1 and count(reduced=False) < cores:
        tall //= 2

    by_one = turns * math.prod(axis.extent for axis in axes if axis is not column and axis is not row)
    cuts = [(column.extent, across if column.extent > pitch else pitch), (row.extent, tall), (by_one, 1)]
    grid, trips, shares = count(reduced=False), count(reduced=True), 1
    if grid and trips >= TRIPS_PER_LAUNCH:
        shares = max(1, min(min(cores, MOST_SHARERS) // grid, trips // 2))
    program = "split" if "split" in programs and shares > 1 else "streamed"
    if len(programs) == 1 or (programs[0] == "held" and is_across and trips == 1):
        program = programs[0]
    sizes = {column.group: across}
    sizes[row.group] = sizes.get(row.group, 1) * tall
    sizes.pop("", None)  # that of the spare axes
    return Walk(program, cuts, sizes, math.ceil(grid / cores) * turns, trips, shares)


def _axes(step: StepCode, plan: Plan, runs: Runs, cores: int, owned: str | None) -> list[_Axis]:
    """The runs that a tile may cover, innermost first, and two spare axes of one element."""
    # An empty input is passed as a number, and so has no strides.
    empty = {name for name, view in plan.tensors.items() if 0 in view.shape} - step.step.temporaries.keys()
    tensors = [
        name
        for name, port in plan.ports.items()
        if port.tensor and (name in step.stores or port.tensor not in empty)
    ]
    longest = max(reversed(runs[owned]), key=lambda run: run.extent) if owned else None
    axes = []
    for group in reversed(step.step.groups):
        if group.by_one:
            continue
        subscripts = {
            plan.ports[port].subscripts[k] for port, k, along in step.windows if group.name in along
        }
        for run in reversed(runs[group.name]):
            by_row = group.name in step.by_row or (
                bool(subscripts) and (subscripts != {1} or run.extent < MIN_PITCH)
            )
            extent = math.ceil(run.extent / cores) if run is longest else run.extent
            strides = [run.strides[name] for name in tensors]
            axes.append(_Axis(extent, group.reduced, strides, by_row, run.extent, group.name))
    return [*axes, _Axis(1, False, [0] * len(tensors)), _Axis(1, step.reduces, [0] * len(tensors))]


def _can_stack(column: _Axis, row: _Axis) -> bool:
    return all(
        down == 0 or (column.whole if across else 1) <= down < 2**28
        for across, down in zip(column.strides, row.strides, strict=True)
    )


def _even_step(extent: int, most: int, multiple: int) -> int:
    if extent <= most:
        return max(extent, 1)
    return math.ceil(math.ceil(extent / math.ceil(extent / most)) / multiple) * multiple
