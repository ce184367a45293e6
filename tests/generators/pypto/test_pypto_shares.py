"""Long rows whose shares differ, so that the result rests on how the shares' own results are merged."""

import numpy as np
import pytest

import opreg

pytest.importorskip("pypto")

SHARE, LENGTH = 8192, 4 * 8192 + 1  # the last share has one element


def test_a_variance_has_that_between_the_shares():
    steps = np.arange(LENGTH) // SHARE
    ulp = np.spacing(np.float32(54321.7))
    x = np.float32([steps, np.float32(54321.7) + ulp * (steps % 2), 1e15 * (steps == 4), 0 * steps - 3.4e38])
    got = opreg.load("var").run(x, dim=-1, backend="pypto")
    np.testing.assert_allclose(got, x.astype(np.float64).var(-1, ddof=1), rtol=1e-5)


def test_the_first_of_equal_integers_wins_though_float32_cannot_tell_the_rest_from_them():
    x = np.full((2, LENGTH), [[2**31 - 2], [-(2**31)]], np.int32)
    x[0, [SHARE + 5, 3 * SHARE, -1]] += 1
    assert opreg.load("argmax").run(x, dim=-1, backend="pypto").tolist() == [SHARE + 5, 0]
