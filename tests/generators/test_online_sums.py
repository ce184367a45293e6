"""Values on which a sum that runs beside its maximum could leave the formula."""

import numpy as np
import pytest

from opreg.op import loads

EXPECTATION = """
name: expectation
inputs: {x: "float32[N, H]", w: "float32[N, H]"}
outputs: {y: "float32[N]"}
semantics: y = sum(softmax(x, H) * w, H)
"""


@pytest.mark.parametrize("backend", ["triton", "pypto", "pto-isa", "cpp"])
def test_huge_terms_before_the_peak_do_not_overflow(backend):
    x, w = np.full((2, 70_000), -np.inf, np.float32), np.zeros((2, 70_000), np.float32)
    x[:, :2], w[:, :2] = 0, 3e38
    x[:, -1], w[:, -1] = [2, 200], 5
    y = loads(EXPECTATION).run(x, w, backend=backend)
    np.testing.assert_allclose(y, [6e38 / (2 + np.exp(2)), 5], rtol=1e-5)


@pytest.mark.parametrize("backend", ["triton", "pypto", "pto-isa", "cpp"])
def test_an_infinite_peak_gives_nan_only_through_a_term_that_is_not_masked(backend):
    x, w = np.full((5, 70_000), -np.inf, np.float32), np.zeros((5, 70_000), np.float32)
    x[2:] = 0
    x[2:4, 9] = np.inf
    w[1:, -1] = w[3, 9] = 1
    op = loads(EXPECTATION.replace("softmax(x, H) * w", "where(w > 0, exp(x - amax(x, H)), 0)"))
    np.testing.assert_array_equal(op.run(x, w, backend=backend), [0, np.nan, 0, np.nan, 1])


@pytest.mark.parametrize("backend", ["triton", "pypto", "pto-isa", "cpp"])
def test_a_masked_peak_does_no_harm_under_a_guarded_shift(backend):
    x, w = np.zeros((3, 70_000), np.float32), np.zeros((3, 70_000), np.float32)
    x[:, 9] = [np.inf, np.inf, np.nan]
    w[1, -1] = 1
    term = "where(w > 0, exp(x - where(isinf(amax(x, H)), 0, amax(x, H))), 0)"
    op = loads(EXPECTATION.replace("softmax(x, H) * w", term))
    np.testing.assert_array_equal(op.run(x, w, backend=backend), [0, 1, 0])
