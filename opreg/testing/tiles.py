"""What a backend says about its tiles, and the search for calls that lie at their edges."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opreg.op import Op, Variant
from opreg.runtime.dispatch import Plan
from opreg.testing.case import Case
from opreg.testing.evaluation import Leeway
from opreg.testing.sketch import Sketch

RUNGS = tuple(8 * 4**k for k in range(9))  # the lengths at which an axis is probed
TAIL = 5
FEW_TRIPS = 64


class Tiling(NamedTuple):
    """How a backend runs one call."""

    program: str
    cuts: Sequence[tuple[int, int]]  # the extent and the tile of each run that it cuts into tiles


class Budget(NamedTuple):
    """What a simulator may spend on one op in a thin run. The default is a few seconds."""

    nodes: int = 18_000  # of the formula, counted again for each trip
    trips_for_a_launch: int = 4  # those that take as long


@dataclass(frozen=True)
class Tiler:
    """What cases need to know of a backend. `choose` is best the launcher's own function."""

    choose: Callable[[Variant, Plan], Tiling | list[Tiling]]  # for an op with steps, one for each that runs
    programs: Callable[[Variant], Sequence[str]]  # all that were generated; no two steps share a name
    leeway: Leeway = field(default_factory=Leeway)
    budget: Budget = field(default_factory=Budget)

    def placed(self, case: Case) -> Case:
        """The case, with the program that it must take."""
        return replace(case, program=_joined(self.tilings(case)), leeway=self.leeway)

    def tilings(self, case: Case) -> list[Tiling]:
        chosen = [] if case.plan.empty else self.choose(case.variant, case.plan)
        return [chosen] if isinstance(chosen, Tiling) else chosen


class Probe:
    """Asks a backend how it would run calls of one variant. A tile may depend on the whole call."""

    def __init__(self, op: Op, variant: Variant, tiler: Tiler, most_elements: int) -> None:
        self.op, self.variant, self.tiler, self.most_elements = op, variant, tiler, most_elements
        self._answers: dict[Sketch, list[Tiling]] = {}

    def tilings(self, sketch: Sketch) -> list[Tiling]:
        """There are none if the op has no call with just these extents."""
        if sketch not in self._answers:
            fitted = tuple(sketch.axis_extents(self.op.signature).values())
            case = sketch.fit(self.op, self.variant) if fitted == sketch.extents else None
            self._answers[sketch] = self.tiler.tilings(case) if case else []
        return self._answers[sketch]

    def program(self, sketch: Sketch) -> str | None:
        return _joined(self.tilings(sketch))

    def edges(self, sketch: Sketch, axis: int) -> list[Sketch]:
        """As one axis grows: either side of each change of program, and below, at and past each tile."""
        lengths: list[int] = []
        for stretch in self._stretches(sketch, axis):
            if stretch.stop <= self._rungs(sketch, axis)[-1]:
                lengths += [stretch[-1], stretch.stop]
            for tile in self._tiles(sketch, axis, stretch):
                whole = math.ceil((stretch.start + 1) / tile) * tile
                lengths += [length for length in (whole - 1, whole, whole + 1) if length in stretch]
        edges = (stretched(sketch, axis, length) for length in dict.fromkeys(lengths))
        return [edge for edge in edges if self.tilings(edge)]

    def reaching(self, program: str, sketch: Sketch, axis: int, exactly: bool = False) -> Sketch | None:
        """A short stretch of one axis that takes this program.

        Programs mostly change at powers of two, so without `exactly` only lengths just past those are tried.
        """
        if exactly:
            longer = self.past_each_change(sketch, axis)
        else:
            powers = range(6, self._rungs(sketch, axis)[-1].bit_length())
            longer = [stretched(sketch, axis, 2**k + TAIL) for k in powers]
        return next((each for each in longer if self.program(each) == program), None)

    def past_each_change(self, sketch: Sketch, axis: int) -> list[Sketch]:
        """As one axis grows, a call for each program that it passes through."""
        lengths = [min(each.start + TAIL - 1, each[-1]) for each in self._stretches(sketch, axis)]
        return [stretched(sketch, axis, length) for length in lengths]

    def features(self, sketch: Sketch) -> set[tuple[str, int, str]]:
        return features_of(self.tilings(sketch))

    def trips(self, sketch: Sketch) -> int:
        return trips_of(self.tilings(sketch))

    def trimmed(self, sketch: Sketch, axes: Sequence[int]) -> Sketch:
        """Shorter along these axes, until it has few trips or would lose one of its `features`."""
        program, wanted = self.program(sketch), self.features(sketch)
        while self.trips(sketch) > FEW_TRIPS:
            lengths = [(axis, sketch.extents[axis]) for axis in axes if sketch.extents[axis] > 2]
            shorter = [stretched(sketch, axis, 2 if n == 3 else n // 2 | 1) for axis, n in lengths]
            able = [
                each for each in shorter if self.program(each) == program and self.features(each) >= wanted
            ]
            best = min(able, key=self.trips, default=sketch)
            if self.trips(best) >= self.trips(sketch):
                break
            sketch = best
        return sketch

    def crossing(self, sketch: Sketch, axes: Iterable[int]) -> Sketch:
        """Grown until these axes have a whole tile and a tail, as far as its program and the size allow."""
        program = self.program(sketch)
        for axis in axes:
            length = sketch.extents[axis]
            for rung in self._rungs(sketch, axis):
                if rung >= length and self.program(stretched(sketch, axis, rung)) != program:
                    break
                if rung >= length and (tiles := self.tiles_at(sketch, axis, rung)):
                    if length <= tiles[0] or (tiles[0] > 1 and length % tiles[0] == 0):
                        past = stretched(sketch, axis, max(length, tiles[0]) + min(TAIL, tiles[0] - 1 or 1))
                        sketch = past if self.program(past) == program else sketch
                    break
        return sketch

    def _rungs(self, sketch: Sketch, axis: int) -> list[int]:
        others = math.prod(stretched(sketch, axis, 1).extents)
        return [rung for rung in RUNGS if rung * others <= self.most_elements] or [RUNGS[0]]

    def _stretches(self, sketch: Sketch, axis: int) -> Iterator[range]:
        """The lengths of one axis, cut wherever the program changes, or the op's bound is passed."""

        def program(length: int) -> str | None:
            return self.program(stretched(sketch, axis, length))

        start = last = 1
        for rung in self._rungs(sketch, axis):
            while program(rung) != program(start):
                beyond = rung
                while beyond - last > 1:
                    middle = (last + beyond) // 2
                    last, beyond = (middle, beyond) if program(middle) == program(start) else (last, middle)
                yield range(start, beyond)
                start = last = beyond
                if program(start) is None:
                    return
            last = rung
        yield range(start, last + 1)

    def _tiles(self, sketch: Sketch, axis: int, stretch: range) -> list[int]:
        """The axis's tiles in one program. A tile may grow with the axis, so it counts once passed."""
        rungs = [rung for rung in self._rungs(sketch, axis) if rung in stretch]
        found: list[int] = []
        for rung in rungs or [max(stretch[-1] // RUNGS[0], 1) * RUNGS[0]]:
            found += self.tiles_at(sketch, axis, rung)[len(found) :]
        return found

    def tiles_at(self, sketch: Sketch, axis: int, length: int) -> list[int]:
        """Those shorter than the axis, smallest first.

        `length` is a multiple of 8 and the other extents are odd, which tells the axis's run from the rest.
        A run may hold other axes too: in a dense [3, 4096], a tile of 1536 is passed at a length of 512.
        """
        tilings = self.tilings(stretched(sketch, axis, length))
        cuts = [(extent, tile) for tiling in tilings for extent, tile in tiling.cuts if extent > tile]
        return sorted(math.ceil(tile * length / extent) for extent, tile in cuts if extent % length == 0)


def features_of(tilings: Sequence[Tiling]) -> set[tuple[str, int, str]]:
    """Each program that runs, and for each of its cuts whether the loop turns again or needs its mask."""
    found = set()
    for program, cuts in tilings:
        found.add((program, -1, "runs"))
        for position, (extent, tile) in enumerate(cuts):
            if extent > tile:
                found.add((program, position, "trips"))
            if extent % tile:
                found.add((program, position, "tail"))
    return found


def trips_of(tilings: Sequence[Tiling]) -> int:
    """About how often the innermost loops turn. A simulator's time goes by this."""
    return sum(math.prod(math.ceil(extent / tile) for extent, tile in cuts) for _, cuts in tilings)


def _joined(tilings: Sequence[Tiling]) -> str | None:
    return " + ".join(tiling.program for tiling in tilings) or None


def stretched(sketch: Sketch, axis: int, length: int) -> Sketch:
    return replace(sketch, extents=(*sketch.extents[:axis], length, *sketch.extents[axis + 1 :]))
