"""The programs and tiles that `Launch` gives a call, for `opreg explain --shape`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from opreg.board import Chip
from opreg.costs import Tiled
from opreg.dtypes import ITEMSIZE
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.schedule import schedule
from opreg.testing import Tiling
from opreg_pto_isa.kernels import USABLE_BYTES, regions, supported
from opreg_pto_isa.launcher import launchers
from opreg_pto_isa.listing import Listing
from opreg_pto_isa.step_code import StepCode
from opreg_pto_isa.support._parameters import runs_of, taken
from opreg_pto_isa.tiling import Runs, tilings, walk_of

MOST_LOAD_BUFFERS = 16  # as in `Loader`


def tiled(op: Op, plan: Plan, chip: Chip) -> list[Tiled]:
    variant, cores = op.variant_of(plan), chip.vector_cores
    by_launch = {launcher.launch: launcher for launcher in launchers(op, tuple(supported(op)))}
    signature = next(iter(by_launch.values())).op.signature
    found: list[Tiled] = []
    for launch, plans in taken(signature, list(by_launch), plan):
        launcher, runs = by_launch[launch], runs_of(plans)
        chosen = tilings(launcher, variant, plans, cores)
        is_together, first = chosen[0].program.endswith("together"), len(found)
        for step, own, tiling in zip(launcher.steps, plans, chosen[-len(plans) :], strict=True):
            if tiling.program.endswith("cube"):
                found.append(_on_the_cube(step, variant, own, tiling, cores // 2))
            elif not own.empty:
                counted = _on_vector_cores(step, variant, own, runs, tiling, cores)
                found.append(replace(counted, joins_last_launch=is_together and len(found) > first))
    return found


def _on_vector_cores(
    step: StepCode, variant: Variant, plan: Plan, runs: Runs, tiling: Tiling, cores: int
) -> Tiled:
    kernels = next(each for each in step.families if variant in each.family.variants)
    program = next(each for each in kernels.programs if tiling.program.endswith(each.name))
    listings = [kernels.listings[stage] for stage in program.stages]
    walk, (columns, rows) = walk_of(step, plan, runs, cores), map(min, tiling.cuts)
    grid = tuple(group.name for group in step.step.groups if not (group.reduced or group.by_one))
    row = tuple(group.name for group in step.step.groups if group.reduced)
    tiles = {grid: rows * columns}
    if row:
        tiles = {grid: rows, row: columns} if walk.across else {grid: columns, row: rows}
    return Tiled(
        replace(program, stages=tuple(listing.stage for listing in listings)),
        plan,
        tiles,
        cores,
        walk.shares if program.name == "split" else 1,
        kept_tiles=0 if program.name == "split" else _load_buffers(step, listings[0], plan),
    )


def _load_buffers(step: StepCode, listing: Listing, plan: Plan) -> int:
    """They take what the registers and the two store buffers leave."""

    def buffer_bytes(ports: Iterable[str]) -> int:
        tensors = [plan.ports[port].tensor for port in ports]
        sizes = [ITEMSIZE[plan.tensors[tensor].dtype] for tensor in tensors if tensor]
        return step.lanes * (2 if set(sizes) == {2} else 4)

    *registers, _, _ = regions(listing, step.lanes)
    left = USABLE_BYTES - sum(count * size for _, count, size in registers) - 2 * buffer_bytes(step.stores)
    return min(left // buffer_bytes(plan.ports.keys() - step.stores), MOST_LOAD_BUFFERS)


def _on_the_cube(step: StepCode, variant: Variant, plan: Plan, tiling: Tiling, cores: int) -> Tiled:
    """A tile's columns lie along the group in which the result is dense."""
    (rows, columns, depth, _), (a, b, result) = map(min, tiling.cuts), step.product

    def strides(port: str, group: str) -> list[int]:
        return [plan.ports[port].strides.get(axis, 0) for axis in plan.groups[group]]

    grid = [group.name for group in step.step.groups if not group.reduced]
    sides = [group for group in grid if any(strides(a, group)) != any(strides(b, group))]
    sides.sort(key=lambda group: (1 in strides(result, group), plan.extent_of(group)))
    tiles: Mapping[tuple[str, ...], int] = {
        **{(group,): length for group, length in zip(sides[::-1], (columns, rows), strict=False)},
        tuple(group.name for group in step.step.groups if group.reduced): depth,
    }
    streamed = schedule(step.step.graphs[variant]).streamed
    assert streamed
    return Tiled(replace(streamed, name="cube"), plan, tiles, cores)
