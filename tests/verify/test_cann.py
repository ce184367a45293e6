import numpy as np
import pytest

from opreg.verify import cann


def reasons(true, got, reference=None, dtype=np.float32):
    same_precision = np.asarray(true if reference is None else reference, dtype)
    ruling = cann.judge(
        np.asarray(got, dtype), np.asarray(true), lambda: same_precision, np.ones(len(got), bool)
    )
    assert bool(ruling.reasons) == ruling.wrong.any()
    return " ".join(ruling.reasons)


def spoilt(value, count, wrong):
    return [wrong] * count + [value] * (200 - count)


def test_the_mean_and_the_largest_relative_error_have_limits():
    assert not reasons([1.0] * 200, [1 + 2**-14] * 200)
    assert "MERE" in reasons([1.0] * 200, [1 + 2**-12] * 200)
    assert not reasons([1.0] * 200, spoilt(1.0, 1, 1 + 9 * 2**-13))
    assert "MARE" in reasons([1.0] * 200, spoilt(1.0, 1, 1 + 11 * 2**-13))


@pytest.mark.parametrize(("region", "value"), [("small", 2.0**-20), ("cancelled", 2.0**-10)])
def test_near_zero_two_errors_are_allowed(region, value):
    assert not reasons([value] * 200, spoilt(value, 2, 0))
    assert region in reasons([value] * 200, spoilt(value, 3, 0))


@pytest.mark.parametrize("value", [2.0**-20, 2.0**-10, 1.0])
def test_a_kernel_may_err_twice_as_often_as_the_reference(value):
    reference = spoilt(value, 3, 0)
    assert not reasons([value] * 200, spoilt(value, 6, 0), reference)
    assert "reference makes 3" in reasons([value] * 200, spoilt(value, 7, 0), reference)


def test_a_small_value_is_held_to_an_absolute_error():
    assert not reasons([2.0**-24] * 200, [2.0**-24 + 2.0**-31] * 200)


def test_nan_must_match_and_infinity_saturates():
    assert not reasons([np.nan, np.inf, 65500.0], [np.nan, np.inf, np.inf], dtype=np.float16)
    assert "NaN" in reasons([np.nan], [1.0])
    assert "NaN" in reasons([1.0], [np.nan])
    assert "MARE" in reasons([np.inf], [-np.inf])
    assert "MARE" in reasons([1.0], [np.inf])
