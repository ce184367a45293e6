"""The programs and tiles that `Launch` gives a call, for `opreg explain --shape`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from opreg.board import Chip
from opreg.costs import Tiled
from opreg.dtypes import ITEMSIZE
from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.schedule import schedule
from opreg_pto_isa.choosing import chosen
from opreg_pto_isa.kernels import USABLE_BYTES, regions, supported
from opreg_pto_isa.launcher import launchers
from opreg_pto_isa.listing import Listing
from opreg_pto_isa.step_code import StepCode
from opreg_pto_isa.tiling import Walk

MOST_LOAD_BUFFERS = 16  # as in `Loader`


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
    kernels = next(each for each in step.families if variant in each.family.variants)
    program = next(each for each in kernels.programs if each.name == walk.program)
    listings = [kernels.listings[stage] for stage in program.stages]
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
