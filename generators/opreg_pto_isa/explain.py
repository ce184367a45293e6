"""What `opreg explain` says about this backend: lowering, the tile, and each kernel's unified buffer."""

from opreg.board import Chip, chip
from opreg.op import Op, Variant
from opreg_pto_isa.kernels import USABLE_BYTES, Kernels, bytes_used, regions, supported
from opreg_pto_isa.launcher import launchers
from opreg_pto_isa.target import lowered
from opreg_pto_isa.tiling import CUBE_COLS, CUBE_ROWS


def explain(op: Op, variant: Variant, soc: str) -> list[str]:
    lines = []
    for launcher in launchers(op, tuple(supported(op))):
        for step in launcher.steps if variant in launcher.variants else ():
            lines += [f"{step.step.name}:"] if step.namespace else []
            if step is not launcher.steps[0]:
                lines.append("in the same launch as the step before, unless a few rows hold much work")
            if step.product:
                lines.append(f"on the cube cores, in tiles of {CUBE_ROWS} x {CUBE_COLS}; what they leave:")
            lines += lowered(step.step.graphs[variant]).notes
            lines += _kernels(
                next(each for each in step.families if variant in each.family.variants), chip(soc)
            )
    return lines


def _kernels(kernels: Kernels, target: Chip) -> list[str]:
    lanes = kernels.lanes
    lines = [
        f"tile: {lanes} elements, in rows of up to 32, 128, 512 or {lanes} as the call's shape suits; "
        f"shared among {target.vector_cores} vector cores",
        f"a kernel keeps within {USABLE_BYTES:,} bytes of the unified buffer, which every chip has free",
        "further load buffers take what it leaves, and keep a streamed row for its next loop",
    ]
    for program in kernels.programs:
        for stage in program.stages:
            listing = kernels.listings[stage]
            lines.append(
                f"{', '.join(dict.fromkeys([program.name, stage.name]))}: {len(listing.steps)} instructions, "
                f"{len(listing.fenced)} barriers, {bytes_used(listing, lanes):,} of {target.ub_bytes:,} bytes"
            )
            lines += [
                f"  {name:<15} {count:>2} x {size:>6,}" for name, count, size in regions(listing, lanes)
            ]
    return lines
