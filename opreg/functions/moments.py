"""The mean and variance of a row whose spread is small beside its mean.

A rounded sum leaves the mean a few ULP off, which may be more than the spread. The sum of the offsets from
that mean corrects both figures. It waits only for the first sum, as the squares do, so they share a loop.
`opreg.lower.centring` puts these functions in place of the plain formulas.
The comments inside a definition go into the kernels.
"""

from opreg.functions.table import Function

_ROUGH = """
    # A first mean, which rounding may leave a few ULP off.
    rough = mean(x)"""

# The tiny terms that this sum loses would matter to a mean, but not to a variance.
_ROUGH_OF_ANY_SIZE = """
    # A first mean, of terms that are scaled by 2**-32 so that their sum cannot overflow.
    small = mean(x * 2.0**-32)
    rough = where(abs(small) < inf, clamp(small * 2.0**32, -3.4028233e38, 3.4028233e38), small)"""

# A row that is not narrow needs nothing after `is_narrow`, so a backend may skip the rest for it.
_CENTRE = """
    deviation = x - rough
    plain_squares = sum(square(deviation))
    mean_squared = rough * rough
    # A row is narrow if its variance is at most 1/16 of its squared mean.
    narrow_limit = size() * 0.0625
    # Only in a narrow row does the first mean's error matter.
    is_narrow = (plain_squares <= mean_squared * narrow_limit) & (abs(rough) < inf)
    # The square of a huge mean's error may overflow, so past 2**50 offsets are scaled by 2**-84.
    is_huge = abs(rough) > 2**50
    shrink = where(is_huge, 2.0**-84, 1.0)
    restore = where(is_huge, 2.0**84, 1.0)
    offset = x * shrink - rough * shrink
    # The offsets from an exact mean would add up to 0, so their sum corrects it.
    drift = sum(offset)
    mean_offset = drift / size()
    refined = rough + mean_offset * restore"""

_MEAN = """
    centre = where(is_narrow, refined, rough)
    return centre
"""

_DEVIATIONS = """
    squares = sum(offset * offset)
    step = (refined - rough) * shrink
    drift_left = drift - size() * step
    # This is squares - drift**2 / n, in an order that is exact when the offsets are a few ULP each.
    corrected = squares - step * drift - mean_offset * drift_left
    # The step leaves under 2**-20 of the drift, as it does in a constant row.
    is_balanced = abs(drift_left) <= abs(drift) * 2.0**-20
    # What rounding may add to a sum over the row; 2**-23 is one ULP.
    relative_error = (sqrt(size()) + 8) * 2.0**-23
    # A long constant row's sum of squares is not exact, so what lies within its error counts as zero.
    noise = where(is_balanced, squares * relative_error, 0)
    narrow_squares = where(corrected > noise, corrected, 0) * restore * restore
    sum_of_squares = where(is_narrow, narrow_squares, plain_squares)
    return sum_of_squares
"""

_REST = """
    step = (refined - rough) * shrink
    drift_left = drift - size() * step
    rest = where(is_narrow, drift_left / size() * restore, 0)
    return rest
"""


def of_a_share(moment: str, is_lone: bool) -> str:
    """The definition of its mean (`centre`), what rounding leaves of that (`rest`), or its `squares`."""
    ending = {"centre": _MEAN, "rest": _REST, "squares": _DEVIATIONS}[moment]
    return (_ROUGH_OF_ANY_SIZE if is_lone else _ROUGH) + _CENTRE + ending


CORRECTED_MEAN = Function("_corrected_mean(x)", floats=_ROUGH + _CENTRE + _MEAN, reduces=True)
SQUARED_DEVIATIONS = Function("_squared_deviations(x)", floats=_ROUGH + _CENTRE + _DEVIATIONS, reduces=True)
LONE_SQUARED_DEVIATIONS = Function(
    "_lone_squared_deviations(x)", floats=_ROUGH_OF_ANY_SIZE + _CENTRE + _DEVIATIONS, reduces=True
)
# The short way, for code that people will maintain. The squares wait for both sums, and stay plain.
REFINED_MEAN = Function(
    "_refined_mean(x)",
    floats="""
        rough = mean(x)
        drift = sum(x - rough)
        # Rounding leaves the first mean a few ULP off, which matters where the spread is as small.
        refined = where(abs(rough) == inf, rough, rough + drift / size())
        return refined
    """,
    reduces=True,
)

FUNCTIONS = (CORRECTED_MEAN, SQUARED_DEVIATIONS, LONE_SQUARED_DEVIATIONS, REFINED_MEAN)
