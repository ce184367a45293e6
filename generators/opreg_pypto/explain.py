"""What `opreg explain` says about a PyPTO program."""

from collections import Counter

from opreg.board import chip
from opreg.ir import LEAVES
from opreg.op import Op, Variant
from opreg_pypto import bodies
from opreg_pypto.lowering import lowered
from opreg_pypto.support._forms import fit
from opreg_pypto.tiling import UB_BYTES, live_bytes

_ELEMENTWISE = {"[1048576]": ((1, 1048576), None), "[1024, 1024], broadcast": ((1024, 1024), None)}
_REDUCING = {
    "[1024, 1024] along axis 1": ((1024, 1024), 1),
    "[1024, 1024] along axis 0": ((1024, 1024), 0),
    "[64, 151936] along axis 1": ((64, 151936), 1),
}


def explain(op: Op, variant: Variant, soc: str) -> list[str]:
    program, target = lowered(op, variant), chip(soc)
    elements, per_element = program.tiling.elements, live_bytes(program.expanded)
    counts = Counter(node.op for node in program.expanded.nodes if node.op not in LEAVES)
    listed = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
    lines = [*program.notes, f"instructions: {listed or 'copies only'}"]
    if any(".prelu(" in line for line in bodies.resident(program.graph)):
        lines.append(
            "pypto.prelu does the selection when the call collapses to [rows, columns], a slope a column"
        )
    origin = "the spec's tiling" if program.tiling.tile else "planned"
    lines.append(
        f"tile: {elements} elements ({origin}) x {per_element} live bytes = {elements * per_element}"
        f" of the {target.ub_bytes} UB bytes of {target.name}; PyPTO assigns the addresses"
    )
    if target.ub_bytes != UB_BYTES:
        lines.append("PyPTO 0.2.0 documents its vector instructions for the 910B and 910_93 only")
    for call, (extents, reduced) in (_REDUCING if program.graph.reduced else _ELEMENTWISE).items():
        form = fit(extents, reduced, program.tiling)
        lines.append(f"{call}: view {list(form.view)}, tile {list(form.tile)}{', streamed' * form.streamed}")
    return lines
