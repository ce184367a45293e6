"""A quotient stays within its bound, though a GPU's own `/` may not."""

import numpy as np
import pytest

import opreg
from opreg.lower.quotients import exposed_quotients
from opreg.op import loads

SPEC = """
name: ratio
inputs: {{a: "float32[N, H]", b: "float32[N, H]"}}
outputs: {{y: "float32[N, H]"}}
semantics: y = {}
"""


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        ("a / b", 1),
        ("-(a * a / (b + 1)) * 3", 1),
        ("where(a < 0, a / b, exp(b))", 1),
        ("a / amax(b, H)", 1),
        ("a / b / b", 1),
        ("a / b * ((a + 1) / b)", 2),
        ("1 / b", 0),
        ("a / 3", 0),
        ("exp(a) / b", 0),
        ("a / b * exp(a)", 0),
        ("a / sum(b, H)", 0),
        ("where(a / b == amax(a, H), a / b, 0)", 0),
        ("a / b - amax(a / b, H)", 0),
    ],
)
def test_a_quotient_is_exposed_if_it_is_only_scaled_and_no_other_function_errs(formula, count):
    assert len(exposed_quotients(loads(SPEC.format(formula)).variants[0].graph)) == count


def test_quotients_that_cuda_gets_just_wrong():
    a = np.float32([16.359375, 7.7226562, 2.2167969]) * np.float32([-30.015625, 1.9658203, 3.4492188])
    b = np.float32([1.9316406, -0.48291016, 7.7265625])
    true = a.astype(np.float64) / b
    error = abs(opreg.load("div").run(a, b, backend="triton") - true)
    assert (error <= 2 * np.spacing(abs(true).astype(np.float32))).all()


def test_a_quotient_that_cuda_gets_just_wrong_if_it_divides_again():
    x = np.float32([0.9327524])
    assert 0.24969731 <= opreg.load("softsign_backward").run(x, x, backend="triton")[0] <= 0.2496974
