"""CANN's precision rule for floats, from section 4.4 of docs/spec/benchmark_spec.md in hicann/cann-bench."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opreg.dtypes import Array, float_info
from opreg.testing import Bounds

FLOOR = 1e-7  # added to the golden, so that a relative error is always defined
FEWEST_FOR_A_MEAN = 64


class Limits(NamedTuple):
    mere: float  # for the mean relative error
    small: float  # a golden below this is a small value
    small_error: float  # the absolute error that counts against a small value
    cancelled: float  # a golden and a result below this may come from cancellation

    @property
    def mare(self) -> float:
        """For the largest relative error."""
        return 10 * self.mere


LIMITS = {
    "float16": Limits(2.0**-10, 2.0**-11, 2.0**-16, 2.0**-5),
    "bfloat16": Limits(2.0**-7, 2.0**-8, 2.0**-16, 2.0**-3),
    "float32": Limits(2.0**-13, 2.0**-14, 2.0**-30, 2.0**-8),
}


class Ruling(NamedTuple):
    reasons: list[str]  # empty for a pass
    wrong: Array
    bounds: Bounds  # what the broken part of the rule allows


def judge(got: Array, true: Array, reference: Callable[[], Array], counted: Array) -> Ruling:
    """`true` is in float64. `reference` computes the same in `got`'s precision, and sets the allowances."""
    limits = LIMITS[got.dtype.name]
    with np.errstate(all="ignore"):
        rounded = true.astype(got.dtype)
        golden, result = _saturated(rounded, got.dtype), _saturated(got, got.dtype)
        scale = abs(golden) + FLOOR
        relative = abs(result - golden) / scale
        measured = counted & ~np.isnan(relative)
        allowed = limits.mare * scale
        wrong, reasons = counted & (np.isnan(result) != np.isnan(golden)), []
        if wrong.any():
            reasons.append(f"NaN is misplaced at {wrong.sum():,} elements")

        too_far = measured & (relative >= limits.mare)
        small = measured & (abs(golden) < limits.small)
        cancelled = measured & ~small & (np.maximum(abs(golden), abs(result)) < limits.cancelled)
        normal = measured & ~small & ~cancelled
        if too_far.any() or _mean(relative[measured]) >= limits.mere:
            theirs = np.nan_to_num(abs(_saturated(reference(), got.dtype) - golden), nan=np.inf)
            allowed = np.where(small, limits.small_error, allowed)
            for name, region in (("normal", normal), ("small", small), ("cancelled", cancelled)):
                errors = region & (abs(result - golden) > allowed)
                excused = int((region & (theirs > allowed)).sum())
                if (too_far & region).any() and errors.sum() > 2 * max(excused, name != "normal"):
                    wrong = wrong | errors
                    reasons.append(
                        f"MARE {relative[region].max():.3g} among {name} values (limit {limits.mare:.3g}), "
                        f"with {errors.sum():,} errors where the reference makes {excused:,}"
                    )
            # The allowance has settled the outliers, so they do not count a second time.
            usual = normal & ~too_far
            mere, their_mere = _mean(relative[usual]), _mean(np.minimum(theirs / scale, limits.mare)[usual])
            if not reasons and mere >= (2 * their_mere if their_mere >= limits.mere else limits.mere):
                allowed = limits.mere * scale
                wrong = usual & (relative >= limits.mere)
                reasons.append(f"MERE {mere:.3g} (limit {limits.mere:.3g})")
        center = rounded.astype(np.float64)
        lower, upper, nan = map(np.asarray, (center - allowed, center + allowed, np.isnan(center)))
        return Ruling(reasons, np.asarray(wrong), Bounds(lower, upper, nan, False, ~counted))


def _saturated(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """An infinity counts as the largest finite value, so that rounding up to it is a small error."""
    largest = float(float_info(dtype).max)
    return np.asarray(np.clip(values.astype(dtype).astype(np.float64), -largest, largest))


def _mean(errors: Array) -> float:
    """The limit is about one rounding step, which a few elements pass by chance."""
    return float(errors.mean()) if errors.size >= FEWEST_FOR_A_MEAN else 0.0
