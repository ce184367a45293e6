"""Plans an op's kernels: one for each family and stage, on a tile that fits them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from opreg.dtypes import DType, compute_dtype
from opreg.emit.families import Family, families
from opreg.emit.walker import quotes_for_step
from opreg.errors import Unsupported
from opreg.ir import Graph
from opreg.ir.remembering import remembered
from opreg.op import Op, StepGraphs, Variant
from opreg.runtime.dispatch import REST
from opreg.schedule import Program, Schedule, Stage, schedule
from opreg.schedule.program import LONGEST_READ_ONCE
from opreg_pto_isa.keeping import Room, worth_keeping
from opreg_pto_isa.listing import SELECT_SCRATCH_BYTES, Listing
from opreg_pto_isa.rewrite import simplified, with_axpy, with_partials
from opreg_pto_isa.selection import TRIPS, Selection
from opreg_pto_isa.staging import staged
from opreg_pto_isa.subscripts import Subscripts
from opreg_pto_isa.target import lowered

BACKEND = "pto-isa"
# Transfers of 16 KiB are long enough, and with few sizes the kernels share their instantiations.
LANES = (4096, 2048, 1024, 512)
# A2/A3 has 192 KiB, and its instructions keep the last 8 for themselves (TMP_UB_OFFSET).
USABLE_BYTES = 184 * 1024
TRIPS_PER_LAUNCH = 8  # what a launch costs; a row of fewer is never split


@dataclass(frozen=True)
class Kernels:
    """All that one family needs."""

    family: Family
    lanes: int
    programs: tuple[Program, ...]
    listings: dict[Stage, Listing]


def line_lanes(lanes: int) -> int:
    """At most half a tile, so that a line fits a transfer buffer."""
    return min(lanes // 2, 1024)


@lru_cache(maxsize=8192)  # a whole catalogue's: a run of its tests asks several times
def refusal(op: Op, variant: Variant) -> str | None:
    if op.signature.batch_invariant and "dot" in op.forms:
        return "a `dot` on PTO-ISA cannot be `batch_invariant`: one row alone may be loaded in other slices"
    try:
        op = staged(op).op
        for step in op.steps_of(variant):
            lanes_for(op, step, [variant])
    except Unsupported as error:
        return str(error)
    return None


def supported(op: Op) -> list[Variant]:
    return [variant for variant in op.variants if refusal(op, variant) is None]


def lanes_for(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> int:
    """Raises `Unsupported` if the target lacks an instruction, or no tile fits."""
    graphs = {_graph(op, step, variant) for variant in variants}
    stages = [(graph, stage) for graph in graphs for p in _schedule(graph).programs() for stage in p.stages]
    sizes: Sequence[int] = LANES
    if asked := op.asked_elements(BACKEND):
        sizes = [max(LANES[-1], asked)]
    for lanes in sizes:
        needed = max(bytes_used(_fitted(op, step, graph, stage, lanes), lanes) for graph, stage in stages)
        if needed <= USABLE_BYTES:
            break
    else:
        raise Unsupported(
            f"a tile of {lanes} elements needs {needed:,} bytes of the unified buffer, "
            f"and {USABLE_BYTES:,} are available"
        )
    # Smaller registers leave the load buffers more room, and reading a row once is worth that.
    rereading = _rereading(op, step, variants, lanes)
    if rereading and lanes // 2 in sizes and _rereading(op, step, variants, lanes // 2) < rereading:
        return lanes // 2
    return lanes


def _rereading(op: Op, step: StepGraphs, variants: Sequence[Variant], lanes: int) -> int:
    """How many variants would read a row of halves twice, because the load buffers cannot keep it."""
    graphs = [_graph(op, step, variant) for variant in variants]
    has_gathers = any(node.at for graph in graphs for node in graph.nodes)
    if op.signature.steps and has_gathers:  # a vocabulary needs long tiles
        return 0
    return min(_rereading_by_choice(op, step, variants, lanes))


def _rereading_by_choice(
    op: Op, step: StepGraphs, variants: Sequence[Variant], lanes: int
) -> tuple[int, int]:
    """That number if all ports share the load buffers, and if those worth keeping have their own."""
    row = step.row
    if row is None or (op.signature.steps and (step.has_dot or len(row.axes) > 1 or REST in row.axes)):
        return 0, 0
    trips = math.ceil(min(row.bound or LONGEST_READ_ONCE, LONGEST_READ_ONCE) / lanes)
    shared = own = 0
    for variant in variants:
        graph = _graph(op, step, variant)
        streamed = _schedule(graph).streamed
        if streamed is None or not streamed.stages[0].reads_again:
            continue
        (stage,) = streamed.stages
        room = room_for_loads(_fitted(op, step, graph, stage, lanes), lanes, step, variant)
        if any(room.itemsizes[let.node.value] == 2 for loop in stage.loops for let in loop.loads):
            shared += not room.keeps(trips, has_own=False)
            own += not room.keeps(trips, has_own=True)
    return shared, own


def room_for_loads(listing: Listing, lanes: int, step: StepGraphs, variant: Variant) -> Room:
    itemsizes = {port: step.itemsize_of(port, variant) for port in step.tensors}
    *registers, _, _ = regions(listing, lanes)
    left = USABLE_BYTES - sum(count * size for _, count, size in registers)
    return Room(listing, left / lanes - 2 * listing.store_bytes(itemsizes), itemsizes)


def kernels_for(op: Op, step: StepGraphs, variants: Sequence[Variant]) -> list[Kernels]:
    lanes, found = lanes_for(op, step, variants), []
    graphs = {variant: _graph(op, step, variant) for variant in variants}
    for family in families(graphs):
        programs = _programs(op, step, family.graph, lanes)
        stages = [stage for program in programs for stage in program.stages]
        listings = {stage: _hoisting(op, step, family.graph, stage, lanes) for stage in stages}
        shared, own = _rereading_by_choice(op, step, family.variants, lanes)
        if own < shared:
            (stage,) = next(program.stages for program in programs if program.name == "streamed")
            listings[stage] = _listing(
                op, step, family.graph, listings[stage].stage, kept=worth_keeping(stage)
            )
        found.append(Kernels(family, lanes, programs, listings))
    return found


def _programs(op: Op, step: StepGraphs, graph: Graph, lanes: int) -> tuple[Program, ...]:
    """A bound on the row never removes the streamed program: a row with gaps takes it, however short."""
    programs = _schedule(graph).programs(shortest_split=(TRIPS_PER_LAUNCH - 1) * lanes + 1)
    if step.has_dot:
        return programs[1:2]  # the streamed one alone, for the calls that the cube cannot take
    row = step.row
    if row and row.name in Subscripts(op, step, graph).varying:
        programs = programs[1:]  # none is held, since gathered elements mostly have gaps
    # A row of `topk`'s results is short, and splitting it saves nothing beside the work of choosing them.
    if op.signature.batch_invariant or (row and op.counts_selected(row)):
        programs = tuple(program for program in programs if program.name != "split")
    return programs


def regions(listing: Listing, lanes: int) -> list[tuple[str, int, int]]:
    """The unified buffer from its start: what lies there, how many, and the bytes of each."""
    line, (loaded, stored) = line_lanes(lanes), listing.buffer_itemsizes
    sizes = {"tiles": 4 * lanes, "lines": 4 * line, "tile masks": lanes // 8, "line masks": line // 8}
    sizes["TSEL scratch"] = SELECT_SCRATCH_BYTES
    registers = [(pool, count, sizes[pool]) for pool, count in listing.pools.items()]
    return [*registers, ("load buffers", 2, loaded * lanes), ("store buffers", 2, stored * lanes)]


def bytes_used(listing: Listing, lanes: int) -> int:
    return sum(count * size for _, count, size in regions(listing, lanes))


@lru_cache(maxsize=1024)
def _graph(op: Op, step: StepGraphs, variant: Variant) -> Graph:
    graph = step.graphs[variant]
    stored_as = tuple((port, compute_dtype(step.dtype_of(port, variant))) for port in graph.stores)
    named_axes = frozenset(axis for operand in op.signature.inputs for axis in operand.axes)
    return _rewritten(graph, stored_as, named_axes)


@remembered
def _rewritten(graph: Graph, stored_as: tuple[tuple[str, DType], ...], named_axes: frozenset[str]) -> Graph:
    return with_axpy(with_partials(simplified(lowered(graph).graph, dict(stored_as)), named_axes))


@remembered
def _schedule(graph: Graph) -> Schedule:
    return schedule(graph, online=True, length=TRIPS, skips_loops=True)


def _fitted(op: Op, step: StepGraphs, graph: Graph, stage: Stage, lanes: int) -> Listing:
    """A value that is kept outside the loop holds a register, which is not worth a smaller tile."""
    listing = _listing(op, step, graph, stage)
    if bytes_used(listing, lanes) <= USABLE_BYTES:
        return listing
    return _listing(op, step, graph, stage.without_prologue())


def _hoisting(op: Op, step: StepGraphs, graph: Graph, stage: Stage, lanes: int) -> Listing:
    """Spare room keeps numbers that fill a tile. A streamed row has more need of it, for its loads."""
    listing = _fitted(op, step, graph, stage, lanes)
    is_streamed = step.row is not None and not stage.held
    spare = (USABLE_BYTES - bytes_used(listing, lanes)) // (4 * lanes)
    if is_streamed or listing.stage != stage or not spare or not listing.has_splats:
        return listing
    hoisting = _listing(op, step, graph, stage, spare)
    return hoisting if bytes_used(hoisting, lanes) <= USABLE_BYTES else listing


@lru_cache(maxsize=1024)
def _listing(
    op: Op, step: StepGraphs, graph: Graph, stage: Stage, spare: int = 0, kept: tuple[str, ...] = ()
) -> Listing:
    return Listing(Selection(op, step, stage, quotes_for_step(op, graph), spare, kept))
