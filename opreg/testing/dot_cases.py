"""Sketches for an op with a `dot`.

A call that passes a tile along every axis at once is cheap, so a few calls do the work of many.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opreg.op import Op, Variant
from opreg.testing import arguments, each_program, sharing, steps
from opreg.testing.dot_axes import roles, roomy, sized
from opreg.testing.sketch import BROADCASTS, STORAGES, Sketch
from opreg.testing.tiles import TAIL, Probe, stretched, trips_of
from opreg.testing.values import ROW_KINDS, Flaw

USUAL_TILE = 32  # stands in for the tile of an axis that a backend holds whole
_MOST_TRIPS = 500  # of a case whose axes all grow: each takes the interpreter milliseconds
SHORT = 23  # an axis with room for one key to outweigh the rest, and within any tile
TRIPS_FOR_AN_EMPTY_SHARE = 25  # six shares then have five each, so the last starts just at the end
LARGEST_TILE = 256  # to pass along all axes at once; a larger one is passed along its own axis alone


def with_dots(op: Op, probes: Sequence[Probe], full: bool) -> Iterator[tuple[Variant, Sketch]]:
    """In the quick tier each variant runs once, each program runs, and the variants share out the rest."""
    met_dtypes, met_programs = set[object](), set[object]()
    for turn, probe in enumerate(probes):
        tiles = _tiles(probe)
        dtypes, programs = tuple(probe.variant.dtypes.values()), tuple(probe.tiler.programs(probe.variant))
        shared = [*_at_tiles(op, tiles), *_odd_calls(op), *_arguments(op, probe.variant, tiles, full)]
        sketches = shared if full else shared[turn :: len(probes)]
        if full or dtypes not in met_dtypes:
            sketches.append(_past(op, tiles))
        elif not sketches:
            sketches.append(roomy(op))
        if full or programs not in met_programs:
            sketches += strided(probe)
        if full:
            sketches += _one_at_a_time(probe)
        met_dtypes.add(dtypes)
        met_programs.add(programs)
        yield from ((probe.variant, sketch) for sketch in sketches)
    if full or not sharing.is_thin():
        finest = each_program.finest_of(probes)
        sketches = [*_weights(finest, roomy(op)), *_in_later_programs(finest), *_diagonals(finest)]
        yield from ((finest.variant, sketch) for sketch in [*sketches, *_in_each_program(finest)])
        if all(dot.value != "float32" for dot in finest.variant.graph.leaves("dot")):
            wide = [probe for probe in probes if probe.variant.dtype == "bfloat16"]
            yield from ((probe.variant, sketch) for probe in wide[:1] for sketch in _past_float16(probe))


def _tiles(probe: Probe) -> dict[int, int]:
    """By long axis. A tile may depend on the other axes, so each is asked for beside those found so far."""
    op = probe.op
    tiles = dict.fromkeys(roles(op).long, USUAL_TILE)
    for axis in [*tiles, *tiles]:
        lengths = {each: tile + TAIL for each, tile in tiles.items()}
        sketch = sized(op, lengths | {axis: 4 * LARGEST_TILE})
        found = probe.tiles_at(sketch, axis, sketch.extents[axis])
        tiles[axis] = max((tile for tile in found if 8 <= tile <= LARGEST_TILE), default=USUAL_TILE)
    return tiles


def _past(op: Op, tiles: dict[int, int], outer: Sequence[int] = (1,)) -> Sketch:
    """Each long axis has a whole tile and a tail of its own length."""
    return sized(op, {axis: tile + TAIL + 2 * k for k, (axis, tile) in enumerate(tiles.items())}, outer)


def _at_tiles(op: Op, tiles: dict[int, int]) -> Iterator[Sketch]:
    """Between them, three calls put each long axis below, at and past its tile."""
    for turn, data in enumerate(("integers", "one_sign", "integers")):
        lengths = {axis: tile - 1 + (turn + k) % 3 for k, (axis, tile) in enumerate(tiles.items())}
        yield replace(sized(op, lengths), data=data)
    if scored := roles(op).scored:
        # The last query's own key is alone in its tile, so a loop that stops one short misses it.
        lengths = dict.fromkeys(scored, 2 * max(tiles[axis] for axis in scored) + 1)
        yield replace(sized(op, dict.fromkeys(tiles, USUAL_TILE + TAIL) | lengths), data="dominant")


def strided(probe: Probe) -> list[Sketch]:
    past = replace(_past(probe.op, _tiles(probe), outer=(2,)), storage="stepped", strided_outputs=True)
    found = steps.strided(probe, small(probe.op), given=[past])
    return [_widened(probe, sketch) if sketch.extents.count(1) > 1 else sketch for sketch in found]


def _widened(
    probe: Probe, sketch: Sketch, lengths: Sequence[int] = (7, 5, 11), most_trips: float = math.inf
) -> Sketch:
    """A split program is found with one long axis alone. The others grow as far as it still runs."""
    program = probe.program(sketch)
    for axis, length in zip(range(len(sketch.extents)), itertools.cycle(lengths), strict=False):
        wider = stretched(sketch, axis, length)
        if sketch.extents[axis] < length and probe.program(wider) == program:
            is_affordable = trips_of(probe.tilings(wider)) <= max(trips_of(probe.tilings(sketch)), most_trips)
            sketch = wider if is_affordable else sketch
    return sketch


def _in_later_programs(probe: Probe) -> Iterator[Sketch]:
    op = probe.op
    for sketch in each_program.later(probe, strided(probe)):
        yield from (replace(sketch, data=data) for data in ("one_sign", "special"))
        yield from _weights(probe, sketch)
        yield from (replace(sketch, flaw=outside.flaw) for outside in steps.outside(op))
        if roles(op).scored:  # under a large scale, a maximum that misses one share overflows
            dense = Sketch(sketch.extents)
            # Its gaps may be what takes it to its program.
            kept = dense if probe.program(dense) == probe.program(sketch) else sketch
            wide = _widened(probe, replace(kept, data="dominant"), (SHORT,), _MOST_TRIPS)
            settings = [None, *range(4)] if op.signature.attrs else [None]
            yield from (replace(_with_window(op, wide, max(wide.extents)), setting=k) for k in settings)


def shared_out(probe: Probe) -> Iterator[Sketch]:
    """Calls of the later programs in which other loops turn again, or one core's share is empty."""
    op = probe.op
    for sketch in _one_for_each_program(probe)[1:]:
        yield sketch
        yield from each_program.with_more_trips(probe, sketch)
        length = max(sketch.extents)
        axis = sketch.extents.index(length)
        tiles = [tile for tiling in probe.tilings(sketch) for extent, tile in tiling.cuts if extent == length]
        for tile in tiles[:1]:
            least = [1 if k in roles(op).outer else n for k, n in enumerate(sketch.extents)]
            longer = stretched(replace(sketch, extents=tuple(least)), axis, TRIPS_FOR_AN_EMPTY_SHARE * tile)
            yield _with_window(op, longer, max(longer.extents))


def _one_for_each_program(probe: Probe) -> list[Sketch]:
    later = each_program.later(probe, strided(probe))
    return [roomy(probe.op), *(_with_window(probe.op, sketch, max(sketch.extents)) for sketch in later)]


def _in_each_program(probe: Probe) -> Iterator[Sketch]:
    op, sketches = probe.op, _one_for_each_program(probe)
    yield from shared_out(probe)
    yield from each_program.few_specials(probe, sketches)
    yield from (replace(sketch, flaw=flaw) for sketch in sketches for flaw in steps.far_outside(op))
    if roles(op).scored:  # by default, nothing caps the scores or stands beside them
        yield from (replace(sketch, data="opposed", defaults=True) for sketch in sketches)
        # Scores that sum nothing may have a kernel apart, with its own limits.
        *_, lone_key = _at_tiles(op, _tiles(probe))
        depths = set(roles(op).summed).intersection(roles(op).long).difference(roles(op).scored)
        yield from (replace(stretched(lone_key, axis, 0), data="one_sign") for axis in sorted(depths))
        # Keys of one element lie apart even in a dense tensor, and so may get far smaller tiles.
        yield from (replace(stretched(roomy(op), axis, 1), data="one_sign") for axis in sorted(depths))


def _past_float16(probe: Probe) -> Iterator[Sketch]:
    """Half operands leave so wide a bound that a sum in float16 shows only where it overflows."""
    op, graph = probe.op, probe.variant.graph
    in_exponents = {node.value for node in graph.needed_for(graph.leaves("exp")) if node.op == "load"}
    scalable = [
        name
        for name in op.spec.inputs
        if probe.variant.tensors[name] == "bfloat16" and name not in in_exponents
    ]
    for name in scalable[:1]:
        yield from (replace(sketch, flaw=Flaw(name, "scaled")) for sketch in _one_for_each_program(probe))


def _weights(probe: Probe, sketch: Sketch) -> Iterator[Sketch]:
    """A bias has few elements, and in `special` another input's NaN may hide its own."""
    vectors = {operand.name for operand in probe.op.signature.inputs if len(operand.shape) == 1}
    for each in each_program.weights(probe, [sketch]):
        if each.flaw is None or each.flaw.input in vectors:
            yield each


def _diagonals(probe: Probe) -> Iterator[Sketch]:
    """A mask on two indices becomes a loop's limits. One that is off by one shows only at a tile's edge."""
    op, tiles = probe.op, _tiles(probe)
    names = list(small(op).axis_extents(op.signature))
    indexed = [axis for axis in tiles if names[axis] in op.signature.indexed]
    looped = [axis for axis in indexed if axis in roles(op).summed]
    if len(indexed) != 2 or len(looped) != 1:
        return
    (loop,), (rows,) = looped, set(indexed) - set(looped)
    base = sized(op, dict.fromkeys(tiles, SHORT) | {rows: tiles[rows]})
    # By program, a length that puts the diagonal through the tiles' corners.
    corners = [tiles[rows] + trips * tiles[loop] for trips in (8, 3)]
    for corner in {probe.program(stretched(base, loop, length)): length for length in corners}.values():
        before, past = (_with_window(op, stretched(base, loop, corner + k), 2 * tiles[loop]) for k in (-2, 1))
        yield before  # one key is masked in a tile that is otherwise seen
        yield replace(past, data="dominant")  # one key is seen in a tile that is otherwise masked
        if past.ints:  # at a window's far edge, the two change places
            yield past


def square(probe: Probe) -> Iterator[Sketch]:
    """A mask's diagonal through whole tiles. A tile with a tail is masked whatever its place."""
    op, tiles = probe.op, _tiles(probe)
    names = list(small(op).axis_extents(op.signature))
    indexed = [axis for axis in tiles if names[axis] in op.signature.indexed]
    if len(indexed) > 1:
        tile = max(tiles[axis] for axis in indexed)
        length = tile * max(LARGEST_TILE // 2 // tile, 1)
        yield _with_window(
            op, sized(op, dict.fromkeys(tiles, SHORT) | dict.fromkeys(indexed, length)), length
        )


def each_widest(probe: Probe) -> Iterator[Sketch]:
    """Axes that a tile holds whole may share one width, so each in turn is the longest of a roomy call."""
    op, base, axes = probe.op, roomy(probe.op), roles(probe.op).long
    longest, whole = max(axes, key=lambda axis: base.extents[axis]), []
    for axis in axes:
        long = sized(op, dict.fromkeys(axes, SHORT) | {axis: 4 * LARGEST_TILE})
        if not probe.tiles_at(long, axis, long.extents[axis]):
            whole.append(axis)
    if len(whole) < len(axes):  # or the backend has no tiles
        for axis in whole:
            yield stretched(stretched(base, longest, base.extents[axis]), axis, base.extents[longest])


def _with_window(op: Op, sketch: Sketch, length: int) -> Sketch:
    """An int attribute may be the width of a mask, and its ordinary values leave a loop one trip."""
    has_int = any(attribute.type == "int" for attribute in op.signature.attrs)
    return replace(sketch, ints=length) if has_int else sketch


def aligned(op: Op) -> list[Sketch]:
    """Calls with tails, but whose rows all start on 16 bytes, as a GPU's copy engine needs."""
    base = sized(op, dict(zip(roles(op).long, itertools.cycle((144, 208, 80, 48)), strict=False)), outer=(2,))
    exact = replace(base, data="integers")
    matrices = [operand.name for operand in op.signature.inputs if len(operand.shape) > 1]
    turned = [replace(exact, storage="transposed", only=name) for name in matrices]
    return [exact, replace(base, data="special"), *turned]


def _odd_calls(op: Op) -> Iterator[Sketch]:
    base, found = roomy(op), roles(op)
    yield replace(base, data="special", storage="pitched")
    yield from (stretched(base, axis, 0) for axis in found.long if axis in found.summed)
    yield sized(op, dict.fromkeys(range(found.rank), 1))
    for operand in op.signature.inputs:
        if len(operand.shape) > 1 and operand.default is None:
            yield replace(base, data="integers", storage="transposed", only=operand.name)
    if any(dim.broadcasts for operand in op.signature.inputs for dim in operand.shape):
        yield from (replace(base, broadcast=broadcast) for broadcast in ("scalar", "first_scalar"))


def _arguments(op: Op, variant: Variant, tiles: dict[int, int], full: bool) -> Iterator[Sketch]:
    """An attribute may bound a loop, so its values meet calls of several tiles."""
    yield from arguments.defaults(op)
    yield from steps.outside(op)
    quick = 4 if any(attribute.type == "int" for attribute in op.signature.attrs) else 2
    for sketch in itertools.islice(arguments.settings(op, variant), None if full else quick):
        yield replace(_past(op, tiles), setting=sketch.setting)


def _one_at_a_time(probe: Probe) -> Iterator[Sketch]:
    """Each axis at its edges beside small ones, each view and broadcast, and the rows that any op gets."""
    op, least = probe.op, small(probe.op)
    edges = [edge for axis in range(len(least.extents)) for edge in probe.edges(least, axis)]
    for edge, data in zip(edges, itertools.cycle(("one_sign", "integers")), strict=False):
        yield replace(edge, data=data)
    for axis in range(len(least.extents)):
        yield from (stretched(least, axis, length) for length in (0, 1))
    yield from (replace(roomy(op), storage=storage) for storage in STORAGES)
    yield from (replace(roomy(op), broadcast=broadcast) for broadcast in BROADCASTS)
    if arguments.has_any_rank(op):
        yield replace(least, extents=least.extents[: arguments.rank_of(op) - 1])
    yield from arguments.numbers(op)
    yield from (replace(sketch, data="one_sign") for sketch in arguments.flaws(op, probe.variant))
    yield from (replace(least, data=None, first_kind=first) for first in range(0, len(ROW_KINDS), 3))


def small(op: Op) -> Sketch:
    """All its extents are odd, as the search for tiles needs."""
    return sized(op, dict(zip(roles(op).long, itertools.cycle((3, 5, 7)), strict=False)), outer=(3, 1))
