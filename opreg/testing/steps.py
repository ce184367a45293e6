"""Sketches for an op with steps, or with any other of the FORMS.

Any axis of such an op may be some step's row, so each is stretched in turn. Its loops are its own, and no
other op tests them for it.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from opreg.op import Op
from opreg.testing import arguments
from opreg.testing.addressing import MOST_ELEMENTS_TO_REACH
from opreg.testing.case import Storage
from opreg.testing.frame import row_axes
from opreg.testing.sketch import BROADCASTS, STORAGES, Sketch
from opreg.testing.tiles import FEW_TRIPS, TAIL, Probe, stretched
from opreg.testing.values import ROW_KINDS, Flaw, index_inputs

LENGTHS = tuple(2**k + TAIL for k in range(5, 19))
MANY_ROWS = (9, 65, 513, 1025)  # for a program that a long axis alone does not reach


def strided(probe: Probe, small: Sketch | None = None, given: Sequence[Sketch] = ()) -> list[Sketch]:
    """Small cases in which each program of each step runs, turns each loop again, and needs each mask.

    They grow from `small`, and add only what those `given` leave out.
    """
    unmet = {(program, -1, "runs") for program in probe.tiler.programs(probe.variant)}
    small = replace(small or _small(probe.op), storage="stepped", strided_outputs=True)
    ones = replace(small, extents=(1,) * len(small.extents))
    chosen, met = list(given), {feature for sketch in given for feature in probe.features(sketch)}
    for axis in range(len(small.extents)):
        for sketch in _longer(probe, small, axis):
            if not probe.features(sketch) <= met:
                chosen.append(sketch)
                met |= probe.features(sketch)

    axes = range(len(small.extents))
    others = [ones, *(stretched(ones, axis, rows) for rows in MANY_ROWS for axis in axes)]
    storages: tuple[Storage, ...] = ("stepped", "dense")
    # On a device with many cores, some programs are only for large calls.
    unlimited = Probe(probe.op, probe.variant, probe.tiler, MOST_ELEMENTS_TO_REACH)
    # A program may also lie wholly between two powers of two.
    searches: list[Callable[[Sketch, int], Iterable[Sketch]]]
    searches = [partial(_longer, probe), partial(_longer, unlimited), probe.past_each_change]
    for search, form, storage, axis in itertools.product(searches, others, storages, axes):
        if unmet <= met:
            break
        for sketch in search(replace(form, storage=storage), axis):
            if probe.features(sketch) & (unmet - met):
                chosen.append(sketch)
                met |= probe.features(sketch)
    if missing := sorted(unmet - met):
        raise ValueError(
            f"no case of {probe.op.name} in {probe.variant.label} takes its {missing[0][0]} program"
        )
    return chosen or [small]


def longest(probe: Probe, given: Sequence[Sketch]) -> Iterator[Sketch]:
    """A loop with a very long tile turns again only where the other axes leave it all the room."""
    met = {feature for sketch in given for feature in probe.features(sketch)}
    ones = replace(given[0], extents=(1,) * len(given[0].extents))
    for axis in range(len(ones.extents)):
        for sketch in _longer(probe, ones, axis):
            if not probe.features(sketch) <= met and probe.trips(sketch) <= FEW_TRIPS:
                met |= probe.features(sketch)
                yield sketch


def turned(op: Op) -> Sketch:
    """Where memory runs across the rows, a tile has many rows and few columns, and so do its partials."""
    extents = (*[1] * len(_small(op).extents), 29, 133)[-len(_small(op).extents) :]
    return Sketch(extents, storage="transposed", strided_outputs=True)


def trimmed(probe: Probe, sketch: Sketch) -> Sketch:
    """A backend that takes some axes by one has thousands of trips in a roomy case, and needs only a few."""
    roomy, axes = arguments.roomy(probe.op), range(len(sketch.extents))
    if sketch.extents == roomy.extents:
        spare = [axis for axis in axes if roomy.extents[axis] != len(ROW_KINDS) + 2]  # that one has the kinds
        return replace(sketch, extents=probe.trimmed(roomy, spare).extents)
    if sketch.strided_outputs:
        return probe.trimmed(sketch, axes)
    usual = _small(probe.op).extents
    others = [
        axis for axis, (own, plain) in enumerate(zip(sketch.extents, usual, strict=False)) if own == plain
    ]
    return probe.trimmed(sketch, others)  # not the one that the case is about


def edges(probe: Probe) -> Iterator[Sketch]:
    small = _small(probe.op)
    for axis in range(len(small.extents)):
        yield from probe.edges(small, axis)


def odd_calls(op: Op) -> Iterator[Sketch]:
    """Each axis empty, of one element, and the longest; views; broadcasts; and each spelling of an axis."""
    small = _small(op)
    for axis in range(len(small.extents)):
        yield from (stretched(small, axis, length) for length in (0, 1, 11))
    yield from (replace(small, storage=storage) for storage in STORAGES)
    yield from (replace(small, broadcast=broadcast) for broadcast in BROADCASTS)
    yield from arguments.axes(op, small.extents)
    if arguments.has_any_rank(op):
        yield Sketch(small.extents[: arguments.rank_of(op) - 1])


def further_rows(op: Op, kinds: int) -> Iterator[Sketch]:
    """Where all of a tensor ends in one result, each kind of row needs a case of its own."""
    roomy = arguments.roomy(op)
    extents = roomy.axis_extents(op.signature)
    if along := row_axes(op):
        rows = math.prod(extent for axis, extent in extents.items() if axis.partition("-")[0] not in along)
        yield from (replace(roomy, first_kind=first) for first in range(rows, kinds, rows))


def outside(op: Op) -> Iterator[Sketch]:
    """Indices just out of range, and equal ones where other cases have none."""
    for name in index_inputs(op):
        kinds = ["below", "above"]
        # Of an op that reads the slots that it updates, `unique` is what a caller must promise.
        if op.spec.inputs[name].unique and not {"gather", "updates"} <= op.forms:
            kinds.append("repeated")
        yield from (replace(arguments.roomy(op), flaw=Flaw(name, kind)) for kind in kinds)


def far_outside(op: Op) -> list[Flaw]:
    return [Flaw(name, "far") for name in index_inputs(op)]


def _small(op: Op) -> Sketch:
    sizes = itertools.islice(itertools.cycle((3, 5, 3, 7)), len(arguments.roomy(op).extents))
    return Sketch(tuple(Sketch(tuple(sizes)).axis_extents(op.signature).values()))


def _longer(probe: Probe, sketch: Sketch, axis: int) -> Iterator[Sketch]:
    longer = (stretched(sketch, axis, length) for length in LENGTHS)
    return (each for each in (sketch, *longer) if math.prod(each.extents) <= probe.most_elements)
