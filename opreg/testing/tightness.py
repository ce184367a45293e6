"""Wide intervals prove nothing, and neither do outputs that are all zero: measure how much cases do prove."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from opreg.dtypes import FLOATS, HALVES, Array, float_info, numpy_dtype
from opreg.testing.acceptance import Bounds
from opreg.testing.case import Case
from opreg.testing.evaluation import is_copy

TIGHT = 2.0**-12  # relative width; for a half type, two of its own steps


@dataclass(frozen=True)
class Tightness:
    """Of one output, counted in elements."""

    tight: int = 0  # a narrow interval of finite, nonzero values
    fixed: int = 0  # exactly zero, infinity or NaN
    loose: int = 0

    def __add__(self, other: "Tightness") -> "Tightness":
        return Tightness(self.tight + other.tight, self.fixed + other.fixed, self.loose + other.loose)

    @property
    def proves_little(self) -> bool:
        """Fixed elements may be many, as under `relu` or `isnan`, but they cannot make up for loose ones."""
        return self.tight <= self.loose


def tightness(bounds: Bounds, narrowest: float = TIGHT) -> Tightness:
    with np.errstate(all="ignore"):
        lower, upper = bounds.lower.astype(np.float64), bounds.upper.astype(np.float64)
        is_fixed: Array = np.isnan(lower) | (
            (lower == upper) & ((lower == 0) | np.isinf(lower)) & ~bounds.nan
        )
        if bounds.lower.dtype.name in FLOATS:
            width = max(narrowest, _two_steps(bounds.lower.dtype))
            is_tight = (upper - lower <= width * np.minimum(abs(lower), abs(upper))) & ~bounds.nan
        else:
            is_tight = bounds.lower == bounds.upper
    return Tightness(
        int((is_tight & ~is_fixed).sum()), int(is_fixed.sum()), int((~is_tight & ~is_fixed).sum())
    )


_measured: WeakKeyDictionary[Case, dict[str, Tightness]] = WeakKeyDictionary()


def note_tightness(case: Case, intervals: Mapping[str, Bounds]) -> None:
    """Spares `measure` working out the intervals that a test has at hand."""
    _measured[case] = {name: tightness(bounds, _narrowest(case, name)) for name, bounds in intervals.items()}


def measure(cases: Iterable[Case]) -> dict[str, Tightness]:
    totals: dict[str, Tightness] = {}
    for case in cases:
        if case not in _measured:
            note_tightness(case, case.bounds(case.draw()))
        for name, found in _measured[case].items():
            totals[name] = totals.get(name, Tightness()) + found
    return totals


def _narrowest(case: Case, output: str) -> float:
    """A broadcast operand's gradient is float32 until it is summed, but is no finer than what went into it.

    A matrix unit rounds an operand that was computed. One that was loaded is exact.
    """
    op, graph = case.op, case.variant.graph
    if not op.forward:
        return TIGHT
    behind = graph.needed_for(
        [node for port, node in graph.stores.items() if op.port_tensors[port] == output]
    )
    dots = [node for node in behind if node.op == "dot" and node.value in HALVES]
    rounding = [dot for dot in dots if not all(map(is_copy, dot.args))]
    return max([TIGHT, *(_two_steps(numpy_dtype(dot.value)) for dot in rounding)])


def _two_steps(dtype: np.dtype[Any]) -> float:
    return 2 * float(float_info(dtype).eps)


def check_tightness(cases: Iterable[Case]) -> None:
    __tracebackhide__ = True
    for name, found in measure(cases).items():
        if found.proves_little:
            raise AssertionError(
                f"the cases prove little about {name}: {found.tight:,} elements are tight and nonzero, "
                f"{found.loose:,} are loose, and {found.fixed:,} are zero, infinite or NaN. "
                "Its formula cancels, or decides on values that rounding may change. "
                "Give the inputs a `range` in which it does not"
            )
