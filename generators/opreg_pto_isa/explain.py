"""What `opreg explain` says about this backend: lowering, the tile, and each kernel's unified buffer."""

from opreg.board import Chip, chip
from opreg.op import Op, Variant
from opreg_pto_isa.kernels import USABLE_BYTES, Kernels, bytes_used, regions, supported
from opreg_pto_isa.launcher import launchers
from opreg_pto_isa.target import lowered


def explain(op: Op, variant: Variant, soc: str) -> list[str]:
    lines = []
    for launcher in launchers(op, tuple(supported(op))).values():
        for kernels in launcher.families:
            if variant in kernels.family.variants:
                lines += [f"{launcher.step.name}:"] if launcher.namespace else []
                lines += lowered(launcher.step.graphs[variant]).notes
                lines += _kernels(kernels, chip(soc))
    return lines


def _kernels(kernels: Kernels, target: Chip) -> list[str]:
    lanes = kernels.lanes
    lines = [
        f"tile: {lanes} elements, in rows of up to 32, 128, 512 or {lanes} as the call's shape suits; "
        f"shared among {target.vector_cores} vector cores",
        f"a kernel keeps within {USABLE_BYTES:,} bytes of the unified buffer, which every chip has free",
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
