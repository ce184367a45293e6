"""The quick ways of the interval arithmetic give what the plain ones do."""

import numpy as np
import pytest

from opreg.functions import FUNCTIONS
from opreg.testing.interval import Interval, differs, hull, sticky_sum, sum_toward, within_ulps
from opreg.testing.ranges import function_range
from opreg.testing.values import special_values


def some_intervals(seed, count):
    rng = np.random.default_rng(seed)
    ends = rng.choice(special_values("float32").astype(np.float64), (2, count))
    return hull(map(Interval.point, ends))


@pytest.mark.parametrize("name", ["add", "mul", "div", "pow", "atan2"])
def test_a_large_array_has_the_ranges_of_its_pieces(name):
    args = [some_intervals(seed, 4000) for seed in (0, 1)]
    with np.errstate(all="ignore"):
        whole = function_range(FUNCTIONS[name], args)
        for part in (slice(start, start + 500) for start in range(0, 4000, 500)):
            pieces = [Interval(x.low[part], x.high[part], x.nan[part]) for x in args]
            piece = function_range(FUNCTIONS[name], pieces)
            assert not differs(whole.low[part], piece.low).any()
            assert not differs(whole.high[part], piece.high).any()
            assert (whole.nan[part] == piece.nan).all()


def test_a_hull_has_negative_zero_below_positive_zero():
    a, b = np.array([0.0, -0.0, 0.0, -0.0]), np.array([0.0, 0.0, -0.0, -0.0])
    both = hull([Interval.point(a), Interval.point(b)])
    assert np.signbit(both.low).tolist() == [False, True, True, True]
    assert np.signbit(both.high).tolist() == [False, False, False, True]


@pytest.mark.parametrize("end", [-np.inf, np.inf])
def test_an_inexact_sum_moves_to_its_neighbour(end):
    even = np.array([1.0, -1.0, 1.5, -1.5])
    odd, tiny = np.nextafter(even, end), np.copysign(1e-300, end)
    assert (sum_toward(end, even, tiny) == odd).all()
    assert (sum_toward(end, even, -tiny) == even).all()
    assert (sticky_sum(even, tiny) == odd).all()
    assert (sticky_sum(odd, tiny) == odd).all()
    assert (sticky_sum(odd, -tiny) == odd).all()
    assert (sticky_sum(even, even) == 2 * even).all()


def test_a_bound_admits_only_values_that_lie_within_it():
    values = np.array([1.5, -1.5, 1e-30, -1e30], np.float32)
    found = within_ulps(Interval.point(values.astype(np.float64)), 1.75)
    assert (found.low == np.nextafter(values, np.float32(-np.inf))).all()
    assert (found.high == np.nextafter(values, np.float32(np.inf))).all()
