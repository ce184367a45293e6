"""What `opreg explain` says about this backend: lowering, tile, passes and the unified buffer's map."""

from opreg.board import chip
from opreg.op import Op, Variant
from opreg_pto_isa.barriers import is_idle
from opreg_pto_isa.kernels import body_of, lanes_for, regions_of, supported
from opreg_pto_isa.program import Block
from opreg_pto_isa.registers import USABLE_BYTES
from opreg_pto_isa.target import lowered


def explain(op: Op, variant: Variant, soc: str) -> list[str]:
    body, lanes, target = body_of(op, variant), lanes_for(op, supported(op)), chip(soc)
    regions = regions_of(op, body, variant, lanes)
    steps = sum(not is_idle(step, body.registers) for step in body.program.body.instructions())
    lines = [
        *lowered(variant.graph).notes,
        f"tile: {lanes} elements, in rows of up to 32, 128, 512 or {lanes} as the call's shape suits; "
        f"shared among {target.vector_cores} vector cores",
        f"{steps} steps, {len(body.fenced)} barriers",
    ]
    if passes := sum(isinstance(item, Block) for item in body.program.body.items):
        lines.append(f"passes over a row: {passes}; a dense row of up to {lanes} elements is loaded once")
    lines.append(
        f"unified buffer: {regions['store buffers'].end:,} of {target.ub_bytes:,} bytes "
        f"(a kernel keeps within {USABLE_BYTES:,}, which every chip has free)"
    )
    return lines + [
        f"  {r.address:#07x}-{r.end:#07x}  {r.name:<15} {r.count:>2} x {r.bytes_each:>6,} bytes"
        for r in regions.values()
    ]
