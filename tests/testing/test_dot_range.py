"""The intervals of `dot`, and what Online and Skip add to those of a sum."""

import tracemalloc

import numpy as np
import pytest
from ml_dtypes import bfloat16

import opreg
from opreg.op import loads
from opreg.testing import acceptance

inf, nan = np.inf, np.nan
SPEC = """
name: product
dtypes: {{T: [float16, bfloat16, float32]}}
inputs: {{a: "T[M, K]", b: "T[K, N]"}}
outputs: {{y: "float32[M, N]"}}
semantics: y = {}
"""


def bounds(formula, a, b, dtype=np.float32):
    inputs = {"a": np.array(a, dtype), "b": np.array(b, dtype)}
    return acceptance(loads(SPEC.format(formula)), inputs, {})["y"]


def width(found):
    return float(((found.upper - found.lower) / found.upper).max())


def test_small_integers_have_one_value():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-3, 4, (5, 300)), rng.integers(-3, 4, (300, 7))
    found = bounds("dot(a, b, K)", a, b, bfloat16)
    assert (found.lower == a @ b).all() and (found.upper == a @ b).all()


@pytest.mark.parametrize(
    ("dtype", "roundoff"), [(np.float16, 2.0**-11), (bfloat16, 2.0**-8), (np.float32, 0)]
)
def test_only_a_computed_operand_may_be_rounded(dtype, roundoff):
    a, b = np.full((1, 4), 1.25), np.full((4, 1), 1.75)
    assert width(bounds("dot(a, b, K)", a, b, dtype)) < 2.0**-20
    assert width(bounds("dot(a / 3, b, K)", a, b, dtype)) == pytest.approx(2 * roundoff, 0.01, 2.0**-20)
    assert width(bounds("dot(a / 3, b, K, dtype=float32)", a, b, dtype)) < 2.0**-20


def test_a_computed_operand_may_overflow_float16():
    found = bounds("dot(a * a, b, K)", [[300]], [[0.5]], np.float16)
    assert found.lower < 45000 and found.upper == inf


def test_special_values_give_what_their_products_do():
    """Sums of two small products are exact, so each element has one right value."""
    values = np.array([0, 1, -2, inf, -inf, nan], np.float32)
    a = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)
    with np.errstate(invalid="ignore"):
        expected = (a[:, None] * a).sum(-1)
    found = bounds("dot(a, b, K)", a, a.T)
    np.testing.assert_array_equal(found.lower, expected)
    np.testing.assert_array_equal(found.upper, expected)
    np.testing.assert_array_equal(found.nan, np.isnan(expected))


def test_a_sum_that_may_overflow_in_some_order():
    found = bounds("dot(a, b, K)", [[3e38, 3e38, -3e38]], [[1], [1], [1]])
    assert found.contains(np.float32([[inf]])) and found.contains(np.float32([[3e38]])) and not found.nan


@pytest.mark.parametrize("formula", ["dot({}, b, K)", "sum({} * b, K)"])
def test_a_masked_nan_may_be_skipped(formula):
    masked = formula.format("where(index(K) < 1, a, 0)")
    found = bounds(masked, [[2, 5]], [[3, nan], [nan, 1]])
    assert found.nan.all() and found.lower[0, 0] == pytest.approx(6) and np.isnan(found.lower[0, 1])
    assert np.isnan(bounds(formula.format("a"), [[2, 0]], [[3], [nan]]).lower)


def test_int8_wraps_in_int32():
    op = loads(
        "{name: wrap, inputs: {a: 'int8[M, K]', b: 'int8[N, K]'}, outputs: {y: int32},"
        " semantics: 'y = dot(a, b, K)'}"
    )
    a = np.full((1, 2**17 + 1), -128, np.int8)
    found = acceptance(op, {"a": a, "b": a}, {})["y"]
    assert found.lower == found.upper == op.run(a, a) == -(2**31) + 2**14


def test_memory_does_not_grow_with_the_products():
    a, op = np.ones((256, 256), np.float32) / 3, opreg.load("matmul")
    op.run(a[:1], a)
    tracemalloc.start()
    try:
        assert acceptance(op, {"input": a, "other": a}, {})["y"].contains(op.run(a, a)).all()
        assert tracemalloc.get_traced_memory()[1] < 256**3
    finally:
        tracemalloc.stop()


def test_an_online_sum_passes_in_any_tile():
    x = np.linspace(-60, 0, 4096, dtype=np.float32) + np.float32(1e-3)
    found = acceptance(opreg.load("logsumexp"), {"input": x}, {"dim": -1})["y"]
    for tile in (16, 1024):
        peak, total = np.float32(-inf), np.float32(0)
        for part in x.reshape(-1, tile):
            peak, total = part.max(), total * np.exp(peak - part.max()) + np.exp(part - part.max()).sum()
        assert found.contains(np.asarray(np.log(total) + peak))
    assert width(found) < 2.0**-16
