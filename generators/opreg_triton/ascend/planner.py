"""Choose how many elements a tile holds on Ascend: the spec's figure, the tuned one, or a safe estimate."""

from collections.abc import Sequence

from opreg.board import FAMILIES, chip
from opreg.ir import Graph
from opreg.op import Op, StepGraphs, Variant
from opreg.powers import power_at_most
from opreg.runtime.dispatch import REST
from opreg.schedule import schedule
from opreg.schedule.program import LONGEST_READ_ONCE
from opreg_triton.ascend import footprints, tuning
from opreg_triton.ascend.tuning import Tile
from opreg_triton.support._cuda_sizes import LONGEST_HELD
from opreg_triton.support._schedule import WIDTH_STEP

SMALLEST_TILE, LARGEST_TILE = 32, 2**17
# For a row that would be read again: one tile with a single buffer, and else the kept program.
ONE_READ_LAYOUTS = ("whole", "kept")
UB_BYTES: dict[str, int] = {family.arch: family.ub_bytes for family in FAMILIES}

_SMALLEST_MATRIX = 16 * 16
# What a tile of version 1 is divided by. Of the catalogue's, a few fit the 910B's oldest compiler only so.
_VERSION_1_EXCESS = {"a2a3": 4, "a5": 2}
_LAYOUT_USES = {
    "flat": "for contiguous tensors of one shape",
    "tiles": "for broadcasts, and views with contiguous rows",
    "rows": "for the held program",
    "chunks": "for the streamed and split programs",
    "strided": "where the innermost axis has gaps",
}


def layouts_of(op: Op) -> tuple[str, ...]:
    """Those that have a tile of their own on Ascend, in the order in which the launcher expects them."""
    if op.signature.steps:
        return *map(step_layout, op.steps), "strided"
    return ("rows", "chunks", "strided") if op.signature.reduced else ("flat", "tiles", "strided")


def compiled_layouts(op: Op) -> tuple[str, ...]:
    """With those whose tiles are never tuned."""
    if op.signature.steps:
        holds = any(
            _may_hold_whole(op, step, graph) for step in op.steps for graph in set(step.graphs.values())
        )
        return (*layouts_of(op), "whole") if holds else layouts_of(op)
    return layouts_of(op) + ONE_READ_LAYOUTS if op.signature.reduced else layouts_of(op)


def budgets_of(
    op: Op, variants: Sequence[Variant], layouts: Sequence[str]
) -> dict[str, dict[str, tuple[int, ...]]]:
    """For the launcher: by variant and architecture, the tile of each layout. Equal ones share an entry."""
    alike: dict[tuple[tuple[int, ...], ...], list[str]] = {}
    for variant in variants:
        tiles = (tuple(tile_elements(op, variant, layout, arch) for layout in layouts) for arch in UB_BYTES)
        alike.setdefault(tuple(tiles), []).append(variant.key)
    return {" ".join(keys): dict(zip(UB_BYTES, tiles, strict=True)) for tiles, keys in alike.items()}


def tile_elements(op: Op, variant: Variant, layout: str, arch: str) -> int:
    """The `strided` layout is always planned, since its elements take far more room."""
    if layout in ONE_READ_LAYOUTS:
        return _longest_read_once(op, variant, arch)[layout]
    if layout.startswith("whole step"):
        (step,) = (step for step in op.steps if layout == f"whole {step_layout(step)}")
        return _longest_whole(op, step, variant, arch)
    planned = planned_tile(op, variant, layout, arch).elements
    asked = op.asked_elements("triton")
    return min(planned, asked) if asked else planned


def planned_tile(op: Op, variant: Variant, layout: str, arch: str) -> Tile:
    if tuned := tuning.recorded(op, variant, arch).get(layout):
        return tuned
    estimated = estimate(op, variant, layout, arch)
    if old := tuning.of_version_1(op, variant, arch).get(layout):
        excess = _VERSION_1_EXCESS[arch]
        if old.elements // excess > estimated.elements:
            return Tile(old.elements // excess, old.ub_bytes // excess)
    return estimated


def longest_held(op: Op, variant: Variant) -> int:
    """The longest row that every chip can hold, if need be without double buffering.

    A spec that bounds its row by this needs no other program.
    """
    reduced, operands = op.signature.reduced, op.signature.operands
    if reduced is None:
        return 0
    tiles = {
        name: min(tile_elements(op, variant, name, arch) for arch in UB_BYTES) for name in ("rows", "strided")
    }
    if any(operand.shape[-1].factors[-1] != reduced for operand in operands if reduced in operand.axes):
        return min(tiles["strided"], tiles["rows"] // SMALLEST_TILE)  # even a dense row has gaps
    single = power_at_most(min(UB_BYTES.values()) // footprints.of_held_row(op, variant))
    return min(max(tiles["rows"], single), LONGEST_HELD)


def _longest_read_once(op: Op, variant: Variant, arch: str) -> dict[str, int]:
    """By layout, the longest row. It is 0 where an earlier layout takes rows as long."""
    if op.asked_elements("triton"):
        return dict.fromkeys(ONE_READ_LAYOUTS, 0)
    per_element, loaded = footprints.of_whole_row(op, variant), footprints.of_kept_row(op, variant)
    ub_bytes, bound = min(UB_BYTES.values()), op.signature.groups[-1].bound or LONGEST_READ_ONCE
    # The kept program's pieces are half a streamed tile, so they leave it half of the buffer.
    fitting = {"whole": ub_bytes // per_element, "kept": ub_bytes // 2 // max(loaded, 1)}
    longest, covered = {}, tile_elements(op, variant, "rows", arch)
    for layout, elements in fitting.items():
        elements = min(elements // WIDTH_STEP * WIDTH_STEP, LONGEST_READ_ONCE)
        longest[layout] = elements if covered < min(elements, bound) else 0
        covered = max(covered, elements)
    return longest


def layouts_of_step(op: Op, step: StepGraphs, variant: Variant) -> list[str]:
    """In the order in which the launcher expects them."""
    layouts = [step_layout(step), "strided"]
    return [*layouts, f"whole {layouts[0]}"] if _may_hold_whole(op, step, step.graphs[variant]) else layouts


def _may_hold_whole(op: Op, step: StepGraphs, graph: Graph) -> bool:
    """Whether a step would read again a row of floats that lies along memory, as in a norm's backward."""
    if step.has_dot or op.signature.batch_invariant or op.asked_elements("triton"):
        return False
    if step.row is None or len(step.row.axes) != 1:
        return False
    (axis,) = step.row.axes
    spanning = [operand for operand in op.signature.inputs if axis in operand.axes]
    if axis == REST or not spanning or any(axis not in operand.shape[-1].axes for operand in spanning):
        return False
    if any(node.at or (axis in node.along and node.dtype != "float32") for node in graph.nodes):
        return False
    streamed = schedule(graph, online=True, skips_loops=True).streamed
    return streamed is not None and streamed.stages[0].reads_again


def _longest_whole(op: Op, step: StepGraphs, variant: Variant, arch: str) -> int:
    """The longest row that a step holds with a single buffer. It is 0 if its own tile is as long."""
    per_element = footprints.of_whole_row_in_step(op, step, variant)
    elements = min(min(UB_BYTES.values()) // per_element // WIDTH_STEP * WIDTH_STEP, LONGEST_READ_ONCE)
    return elements if elements > tile_elements(op, variant, step_layout(step), arch) else 0


def refusal(op: Op, variant: Variant) -> str | None:
    """Why the spec's own tile cannot be had, if it cannot."""
    if not (asked := op.asked_elements("triton")):
        return None
    layout = layouts_of(op)[0]
    for family in FAMILIES:
        planned = planned_tile(op, variant, layout, family.arch)
        is_tuned = bool(tuning.recorded(op, variant, family.arch))
        old = tuning.of_version_1(op, variant, family.arch).get(layout, planned)
        # Without the compilers' word, a tile that may well fit gives way to the planned one, and is no error.
        if asked > (planned.elements if is_tuned else max(2 * planned.elements, old.elements)):
            needed = max(planned.ub_bytes * asked // planned.elements, family.ub_bytes + 1)
            return (
                f"a tile of {asked:,} elements needs about {needed:,} bytes of UB with double buffering, and "
                f"the {family.name} has {family.ub_bytes:,}; {planned.elements:,} elements fit"
                + ("" if is_tuned else " by estimate, and `opreg tune` may find room for more")
            )
    return None


def explain(op: Op, variant: Variant, soc: str, layouts: Sequence[str] = ()) -> list[str]:
    target = chip(soc)
    arch = target.family.arch
    tuned = tuning.recorded(op, variant, arch)
    lines = [f"a grid of at most {target.vector_cores}: each core loops over its own range of tiles"]
    for layout in layouts or tuned or ("rows" if op.signature.reduced else "flat", "strided"):
        planned, elements = planned_tile(op, variant, layout, arch), tile_elements(op, variant, layout, arch)
        used = planned.ub_bytes * elements // planned.elements
        source = "scaled to the spec's tile" if elements < planned.elements else "from the compiler"
        use = f" ({_LAYOUT_USES[layout]})" if layout in _LAYOUT_USES else ""
        lines.append(
            f"{layout}{use}: {elements:,} elements a tile, in {used:,} of {target.ub_bytes:,} UB bytes "
            f"({source if layout in tuned else 'estimated; `opreg tune` asks the compiler'})"
        )
    return lines


def estimate(op: Op, variant: Variant, layout: str, arch: str) -> Tile:
    """The largest tile that fits if the compiler shares no buffer between a port and a value."""
    steps = op.steps_of(variant)
    own = [step for step in steps if layout == step_layout(step)]
    return min(_estimate(op, step, variant, layout, arch) for step in own or steps)


def step_layout(step: StepGraphs) -> str:
    """Each step of an op that has several has a dense tile of its own. They share the `strided` one."""
    return f"step {step.number + 1}"


def _estimate(op: Op, step: StepGraphs, variant: Variant, layout: str, arch: str) -> Tile:
    per_element = footprints.of_tile(op, step, variant, layout, arch)
    smallest = _SMALLEST_MATRIX if step.has_dot else SMALLEST_TILE
    elements = max(power_at_most(UB_BYTES[arch] // per_element), smallest)
    return Tile(elements, elements * per_element)
