"""In a broad run, keep an op with forms within what a simulator can afford.

A simple op keeps all its cases. A fused one, or attention, is made of the same forms and keeps a few.
"""

import math
import zlib
from collections.abc import Hashable, Sequence

from opreg.op import Op
from opreg.testing.case import Case
from opreg.testing.tiles import Tiler, features_of, trips_of

_NODES_OF_A_TRIP = 10  # what finding a tile and its masks costs, beside the formula
_DERIVED_SHARE = 3  # a derived op gets one part in so many


def affordable(op: Op, cases: Sequence[Case], tiler: Tiler) -> list[Case]:
    """Each program runs, whatever it costs. Then come the cases with the most news for their cost."""
    budget = tiler.budget
    tilings = {case: [] if _is_tiny(case) else tiler.tilings(case) for case in cases}
    costs, marks = {}, {}
    for case, own in tilings.items():
        trips = trips_of(own) + budget.trips_for_a_launch * max(len(own), 1)
        costs[case] = (len(case.variant.graph.nodes) + _NODES_OF_A_TRIP) * trips
        marks[case] = {*features_of(own), *_marks_of(case)}

    left = budget.nodes // _DERIVED_SHARE if op.forward else budget.nodes
    unrun = {tiling.program for own in tilings.values() for tiling in own}
    kept: set[Case] = set()
    met: set[Hashable] = set()
    while True:
        needed = [case for case in cases if any(tiling.program in unrun for tiling in tilings[case])]
        able = needed or [case for case in cases if case not in kept and costs[case] <= left]
        if not able:
            return [case for case in cases if case in kept]
        best = max(able, key=lambda case: (len(marks[case] - met) / costs[case], _lot(case)))
        kept.add(best)
        met |= marks[best]
        unrun -= {tiling.program for tiling in tilings[best]}
        left -= costs[best]


def _marks_of(case: Case) -> list[Hashable]:
    """What a case tries, beside its loops. Views count for each tensor, since each has strides of its own."""
    if _is_tiny(case):
        return ["tiny"]
    flaw = case.flaw.kind if case.flaw else None
    return [case.variant, ("flaw", flaw), ("data", case.data), *case.storage.items()]


def _is_tiny(case: Case) -> bool:
    """It has too few values to stand for a program or a variant."""
    return math.prod(case.plan.extents.values()) <= 1


def _lot(case: Case) -> int:
    return zlib.crc32(f"{case.op.name} {case.name}".encode())
