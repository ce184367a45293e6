import numpy as np
import pytest

from opreg.testing.interval import Interval
from opreg.testing.ranges import reduction_range


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_of_terms_of_one_sign_overflows_only_that_way(sign):
    ends = np.zeros(8), np.full(8, sign * 1e60)
    total = reduction_range("sum", Interval(*ends[::sign], np.array(False)), [8])
    assert [total.low.item(), total.high.item()] == sorted([0, sign * np.inf])
    assert not total.nan.any()
