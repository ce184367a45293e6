"""The programs and tiles that `Launch` gives a call, for `opreg explain --shape`."""

import sys
from collections.abc import Mapping
from dataclasses import replace

from opreg.board import Chip
from opreg.costs import Tiled
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.schedule import schedule
from opreg_pto_isa.choosing import chosen
from opreg_pto_isa.kernels import room_for_loads, supported
from opreg_pto_isa.launcher import launchers
from opreg_pto_isa.step_code import StepCode
from opreg_pto_isa.tiling import Walk


def tiled(op: Op, plan: Plan, chip: Chip) -> list[Tiled]:
    variant, cores = op.variant_of(plan), chip.vector_cores
    found: list[Tiled] = []
    for launch in chosen(launchers(op, tuple(supported(op))), variant, plan, cores):
        first = len(found)
        for step, own, walk in launch.steps:
            if not own.empty:
                counted = _step(step, variant, own, walk, cores)
                found.append(replace(counted, joins_last_launch=launch.is_together and len(found) > first))
    return found


def _step(step: StepCode, variant: Variant, plan: Plan, walk: Walk, cores: int) -> Tiled:
    tiles: Mapping[tuple[str, ...], int] = {(group,): size for group, size in walk.sizes.items()}
    if walk.program.endswith("cube"):
        streamed = schedule(step.step.graphs[variant]).streamed
        assert streamed
        return Tiled(replace(streamed, name=walk.program), plan, tiles, cores // 2)
    kernels = step.kernels_of(variant)
    program = next(each for each in kernels.programs if each.name == walk.program)
    listings = [kernels.listings[stage] for stage in program.stages]
    is_split = program.name == "split"
    room, has_own = room_for_loads(listings[0], step.lanes, step.step, variant), bool(listings[0].kept)
    kept_tiles = sys.maxsize if has_own and room.own_buffers() else room.shared_buffers()
    if is_split or not room.keeps(walk.trips, has_own):
        kept_tiles = 0
    return Tiled(
        replace(program, stages=tuple(listing.stage for listing in listings)),
        plan,
        tiles,
        cores,
        walk.shares if is_split else 1,
        kept_tiles=kept_tiles,
    )
