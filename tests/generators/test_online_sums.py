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
