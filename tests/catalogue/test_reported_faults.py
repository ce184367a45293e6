"""Faults that users have reported against other kernel libraries, on every backend.

The expected values are PyTorch's on the CPU. The faults that only a device shows, Triton's 32-bit offsets
among them, are in test_reported_launch_faults.py.
"""

import functools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import opreg
from opreg.op import loads
from opreg.testing import Case, acceptance, check_case, tier

inf, nan = np.inf, np.nan
PTO_BACKENDS = ("pypto", "pto-isa")

load = functools.cache(opreg.load)
WIDENED_PRODUCT = """
name: widened_product
inputs: {a: int8, b: int8}
outputs: {y: int32}
semantics: y = cast(a * b, int32)
"""
ROW_COPY = """
name: row_copy
inputs: {x: float32}
outputs: {y: float32}
semantics: y = x
"""


def floats(*values):
    return np.array(values, np.float32)


def cycled(values, shape, dtype=np.float32):
    return np.resize(np.array(values, dtype), shape)


def run(backend, op, *args, **attrs):
    if isinstance(op, str) and backend in ("cpp", "pto-isa") and tier() != "full":
        pytest.skip("a build for each op takes seconds, and its generated tests have such cases")
    try:
        return (load(op) if isinstance(op, str) else op).run(*args, backend=backend, **attrs)
    except opreg.Unsupported as refusal:
        if backend in PTO_BACKENDS and ("int64" in str(refusal) or "GCC 14" in str(refusal)):
            pytest.skip(str(refusal))
        raise


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


def assert_within_bounds(backend, name, args, expected, **attrs):
    """For inexact ops: one acceptance interval holds both PyTorch's value and the backend's."""
    op, got = load(name), run(backend, name, *args, **attrs)
    (bounds,) = acceptance(op, dict(zip(op.spec.inputs, args, strict=True)), attrs).values()
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert bounds.accepts(expected).all()
    assert bounds.accepts(got).all(), got
    assert_same(np.isnan(got), np.isnan(expected))


# Shapes and addressing


def test_padding_stays_out_of_a_variance(backend):
    args = cycled([1, 2, 3], (1, 3)), floats(1, 1, 1), floats(0, 0, 0)
    assert_within_bounds(backend, "layer_norm", args, floats([-1.2247356, 0, 1.2247356]), eps=1e-5)


@pytest.mark.skipif(tier() != "full", reason="the output takes 2 GiB")
@pytest.mark.parametrize("backend", ["numpy", "cpp"])  # simulators would take hours
def test_an_output_past_32_bit_offsets(backend):
    rows, columns = cycled([10, 20, 30, 40, 50], (32769, 1), np.int8), cycled([1, 2, 3], (1, 65536), np.int8)
    got = run(backend, "sub", rows, columns)
    assert got[[0, 32767, 32768, 32768, 32768], [0, 65535, 0, 1, 65535]].tolist() == [9, 29, 39, 38, 39]


@pytest.mark.parametrize("backend", ["numpy", "cpp", *PTO_BACKENDS])
def test_an_input_past_32_bit_offsets(backend):
    if backend in PTO_BACKENDS and tier() != "full":
        pytest.skip("this route copies all 3 GiB")
    untouched = np.zeros((3, 2**30 + 64), np.int8)  # pages that nobody writes take no memory
    rows = untouched[:, :3]
    rows[...] = [[10], [20], [30]]
    got = run(backend, "sub", rows, np.array([1, 2, 3], np.int8))
    assert_same(got, np.array([[9, 8, 7], [19, 18, 17], [29, 28, 27]], np.int8))


@pytest.mark.parametrize(("dtype", "total"), [(bool, np.int64), (np.float32, np.float32)])
def test_sum_of_nothing(backend, dtype, total):
    assert_same(run(backend, "sum", np.zeros((1, 0), dtype)), np.zeros((), total))


def test_operands_without_axes(backend):
    got = run(backend, "floor_divide", np.float32(-7.5), np.float32(2))
    assert_same(got, np.array(-4, np.float32))


def test_a_strided_input_of_an_op_with_one_axis(backend):
    op = loads("name: vector\ninputs:\n  x: float32[C]\noutputs:\n  y: float32[C]\nsemantics: y = x + 1")
    assert_same(run(backend, op, floats(1, 2, 3, 4, 5, 6)[::2]), floats(2, 4, 6))


def test_a_strided_input_is_not_read_as_dense(backend):
    assert_same(run(backend, "sum", floats(1, 100, 2, 200, 3, 300)[::2]), np.array(6, np.float32))


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_operands_equal_to_one(backend, dtype):
    assert_same(run(backend, "mul", np.ones(1, dtype), np.ones((), dtype)), np.ones(1, dtype))


def test_attributes_and_extents_equal_to_one(backend):
    assert_same(run(backend, "triu", np.ones((1, 3), np.float32), diagonal=1), floats([0, 1, 1]))
    assert_same(run(backend, "triu", np.ones((1, 1), np.float32), diagonal=1), floats([0]))


def test_more_rows_than_an_ascend_grid_has_programs(backend):
    got = run(backend, "sum", cycled([1, 2, 3, 4, 5, 6], (65536, 2)), dim=-1)
    assert_same(got, cycled([3, 7, 11], 65536))


def test_a_row_larger_than_the_unified_buffer(backend):
    assert_same(run(backend, "sum", cycled([1, 2, 3], (1, 65536)), dim=-1), floats(131071))


@pytest.mark.parametrize("pitch", [126, 131])
def test_rows_that_are_no_multiple_of_32_bytes(backend, pitch):
    x = np.zeros((2, pitch), np.float32)[:, :126]  # with a gap, the rows cannot collapse into one
    x[...] = cycled([1, 2, 3, 4, 5], (2, 126))
    assert_same(run(backend, loads(ROW_COPY), x), x)


# Values


def test_maximum_keeps_nan_from_either_side(backend):
    a, b = np.array([[-3, nan, -1, 0, 1, 2, nan], [0, 0, nan, 0, 0, 0, 0]], np.float16)
    assert_same(run(backend, "maximum", a, b), np.array([0, nan, nan, 0, 1, 2, nan], np.float16))


def test_negation_flips_the_sign_of_zero(backend):
    assert run(backend, "neg", floats(0.0, -0.0, 1)).tobytes() == floats(-0.0, 0.0, -1).tobytes()


@pytest.mark.parametrize("dtype", [np.int64, np.int16])
def test_integer_division_floors(backend, dtype):
    got = run(backend, "floor_divide", np.arange(16, dtype=dtype), np.array(-2, dtype))
    assert_same(got, np.array([0, -1, -1, -2, -2, -3, -3, -4, -4, -5, -5, -6, -6, -7, -7, -8], dtype))


def test_a_product_wraps_before_it_is_widened(backend):
    a, b = np.array([[30, -128, 127], [5, -1, 2]], np.int8)
    assert_same(run(backend, loads(WIDENED_PRODUCT), a, b), np.array([-106, -128, -2], np.int32))


def test_bfloat16_is_not_added_as_raw_bits(backend):
    a, b = np.array([[2.5], [2]], bfloat16)
    assert_same(run(backend, "add", a, b), np.array([4.5], bfloat16))


def test_softmax_after_long_runs_of_minus_infinity(backend):
    x, expected = np.full((2, 32768), -inf, np.float32), np.zeros((2, 32768), np.float32)
    x[0, -2:], expected[0, -2:], expected[1] = 0, 0.5, nan
    assert_within_bounds(backend, "softmax", [x], expected, dim=-1)


def test_tanh_saturates(backend):
    assert_same(run(backend, "tanh", floats(20, 50)), floats(1, 1))


def test_pow_of_negative_and_zero_bases(backend):
    assert_within_bounds(backend, "pow", [floats(-2, -2, -2, 0), floats(2, 3, 1.5, 0)], floats(4, -8, nan, 1))


def test_a_short_row_is_normalised(backend):
    args = floats([3, 4]), floats(1, 1)
    assert_within_bounds(backend, "rms_norm", args, floats([0.8485281, 1.1313708]), eps=1e-6)


def test_remainder_of_a_huge_quotient_or_by_infinity(backend):
    a, b = floats(4.25, -4.25, 3e9, 1e15, 6e22, -6e22, 9), floats(inf, inf, 7, 7, 7, 11, 0.3)
    expected = floats(4.25, inf, 4, 1, 6, 6, 0.2999996542930603)
    assert run(backend, "remainder", a, b).tobytes() == expected.tobytes()


def test_remainder_rounds_a_number_to_the_dtype_of_the_tensor(backend):
    x = np.array([2.296875, -2.296875, 4.59375], bfloat16)
    assert_same(run(backend, "remainder", x, 2.3), np.zeros(3, bfloat16))


def test_sin_at_the_positions_of_a_long_context(backend):
    positions = floats(99999, 100001, 131071, 262143, 1048575)
    expected = floats(0.86024827, -0.82161796, -0.5752417, 0.7930462, -0.61562115)
    assert_within_bounds(backend, "sin", [positions], expected)


def test_layer_norm_of_flat_rows(backend):
    x = np.repeat(floats([1000.1], [3333.3], [54321.7]), 768, axis=1)
    got = run(backend, "layer_norm", x, cycled([1], 768), cycled([0], 768), eps=1e-5)
    assert_same(got, np.zeros_like(x))


def test_softmax_of_a_large_product(backend):
    x = floats([0.3, 1.7, -0.9, 1.1], [2.3, 0.7, 1.9, -4.1])
    got = run(backend, "scaled_masked_softmax", x, np.zeros((2, 4), bool), scale=3.3e12)
    assert_same(got, floats([0, 1, 0, 0], [1, 0, 0, 0]))


# Tests that could not fail


def test_small_results_are_told_from_zero(backend):
    x = np.zeros((1, 4096), np.float32)
    assert_within_bounds(backend, "softmax", [x], np.full_like(x, 2**-12), dim=-1)
    assert not acceptance(load("softmax"), {"x": x}, {})["y"].accepts(np.zeros_like(x)).any()


def test_an_output_is_not_its_own_golden(backend):
    op, a, b = load("add"), floats(1, 2), floats(10, 20)
    assert_same(run(backend, op, a, b), floats(11, 22))
    assert_same(np.stack([a, b]), floats([1, 2], [10, 20]))
    case = Case(op, op.variant("float32"), "pair", {"input": (2,), "other": (2,)}, {})
    with pytest.raises(AssertionError, match="never written"):
        check_case(case, lambda inputs, attrs, outputs: None)
