"""Intervals admit every right kernel, and are narrow enough to fail the wrong ones."""

import ml_dtypes
import numpy as np
import pytest

import opreg
from opreg.op import loads
from opreg.testing import acceptance, check_oracle, derive_cases

f32, INF, NAN = np.float32, np.inf, np.nan
RNG = np.random.default_rng(0)


def formula(semantics, output="float32", oracle="y = a"):
    inputs = "{a: float32, b: {type: float32, default: 0}, c: {type: float32, default: 0}}"
    return loads(
        f"name: f\ninputs: {inputs}\noutputs: {{y: {output}}}\nsemantics: {semantics}\noracle: {oracle}"
    )


def accepts(op, got, attrs=None, **inputs):
    (bounds,) = acceptance(op, inputs, attrs or {}).values()
    return bounds.accepts(np.asarray(got).astype(bounds.lower.dtype))


@pytest.mark.parametrize(
    ("semantics", "operands", "right", "wrong"),
    [
        ("y = a + b", [1, 2**-24], [1], [1 + 2**-23]),
        ("y = -a", [0], [-0.0], [0.0]),
        ("y = maximum(a, b)", [0, -0.0], [0, -0.0], [1e-45]),
        ("y = maximum(a, b)", [1, NAN], [NAN], [1, INF]),
        ("y = a / b", [1, 1], [1 + 2**-22, 1 - 2**-22], [1 + 3 * 2**-23, NAN]),
        ("y = exp(a)", [-100], [0, np.exp(-100.0)], [-1e-45, 1e-40]),
        ("y = a * b + c", [1 + 2**-23, 1 - 2**-23, -1], [0, -(2**-46)], [2**-46]),
        ("y = a * b + c", [1 + 2**-23, 1.5, -1e-38], [1.5 + 2**-23, 1.5 + 2**-22], [1.5, 1.5 + 3 * 2**-23]),
        ("y = c - a * b", [1 + 2**-23, 1.5, 1e-38], [-1.5 - 2**-23, -1.5 - 2**-22], [-1.5]),
        ("y = where(a / b < 1, 5, 7.0)", [3, 3], [5, 7], [4, 8]),
        ("y = where(a / b < 1, 5, 7.0)", [2, 3], [5], [7]),
        ("y = sum(a)", [[3e38, 3e38, -3e38]], [INF, 3e38], [-INF, 0, NAN]),
        ("y = sum(a)", [[INF, -INF]], [NAN], [0, INF]),
        ("y = amax(a)", [[1, NAN, 2]], [NAN], [2]),
        ("y = 1 / (a / b - 1)", [3, 3], [INF, -4e6], [NAN]),
    ],
)
def test_what_is_allowed(semantics, operands, right, wrong):
    op, inputs = (
        formula(semantics),
        {name: np.array(value, f32) for name, value in zip("abc", operands, strict=False)},
    )
    assert [bool(accepts(op, value, **inputs)) for value in right + wrong] == [True] * len(right) + [
        False
    ] * len(wrong)


def test_a_quantised_value_is_open_only_near_a_tie_or_out_of_range():
    inputs = {"a": f32([5, 5.2, 999, NAN]), "b": f32([2])}
    bounds = acceptance(formula("y = cast(round(a / b), int8)", "int8"), inputs, {})["y"]
    assert (bounds.lower.tolist(), bounds.upper.tolist()) == ([2, 3, -128, -128], [3, 3, 127, 127])


def test_int64_is_judged_exactly():
    a, add = np.array([2**62 + 1, 2**63 - 1]), opreg.load("add")
    assert accepts(add, [2**62 + 2, -(2**63)], input=a, other=1).all()
    assert not accepts(add, a, input=a, other=1).any()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, f32])
def test_a_norm_whose_sum_drops_one_column_of_thousands_fails(dtype):
    x = RNG.standard_normal((16, 4097)).astype(dtype)
    wide, inputs = x.astype(f32), {"x": x, "weight": np.ones(4097, dtype)}
    for summed, is_right in ((wide, True), (wide[:, :-1], False)):
        y = wide / np.sqrt((summed * summed).sum(-1, keepdims=True) / f32(4097) + f32(1e-6))
        assert accepts(opreg.load("rms_norm"), y, {"eps": 1e-6}, **inputs).all() == is_right


def test_a_softmax_of_zeros_fails_however_small_the_true_values_are():
    x, softmax = RNG.standard_normal((1, 151_936)).astype(f32), opreg.load("softmax")
    e = np.exp(x - x.max())
    assert accepts(softmax, e / e.sum(), {"dim": -1}, x=x).all()
    assert not accepts(softmax, 0 * x, {"dim": -1}, x=x).any()


def test_the_oracle_catches_a_formula_that_is_slightly_wrong():
    right, wrong = (formula(f"y = a * {factor}", oracle="y = a / 3") for factor in ("(1 / 3)", "0.33333"))
    check_oracle(derive_cases(right)[0])
    with pytest.raises(AssertionError, match="the oracle and the formula differ"):
        check_oracle(derive_cases(wrong)[0])


def test_elements_that_overflow_in_float32_are_counted_and_left_out():
    op = formula("y = sqrt(a * a)", oracle="y = a.abs()")
    case = derive_cases(op)[0]
    assert 0 < check_oracle(case) < case.draw()["a"].size / 4


def test_only_a_foreign_kernel_may_round_the_argument_of_exp():
    x = np.linspace(-80, 80, 999, dtype=f32)
    got = np.exp2((x * f32(np.log2(np.e))).astype(float)).astype(f32)
    strict, loose = (acceptance(formula("y = exp(a)"), {"a": x}, {}, fast_exp=f)["y"] for f in (False, True))
    assert loose.accepts(got).all() and not strict.accepts(got).all()
    assert not loose.accepts(got * f32(1 + 2**-15)).any()


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize(
    ("semantics", "operands", "right", "wrong"),
    [
        ("y = (a + b) - c", [1, 2**-30, 1], [0, 2**-30], [2**-20, -(2**-30)]),
        ("y = (a + b) - c", [2.0**100, 1, 2.0**100], [0, 1], [-1]),
        ("y = sqrt(a * a)", [2.0**100], [INF, 2.0**100], [2.0**101, 3e38, NAN]),
        ("y = a * a / b", [2.0**-100, 2.0**-120], [0, 2.0**-80], [2.0**-81]),
        ("y = 1 / sqrt(sum(a * a))", [[3 * 2.0**100, 4 * 2.0**100]], [0, 0.2 * 2.0**-100], [2.0**-104]),
    ],
)
def test_the_true_result_is_allowed_and_what_lies_far_from_both_is_not(
    semantics, operands, right, wrong, by_hand
):
    inputs = {name: np.array(value, f32) for name, value in zip("abc", operands, strict=False)}
    bounds = acceptance(formula(semantics), inputs, {}, by_hand=by_hand)["y"]
    assert [value for value in right + wrong if bounds.accepts(np.array(value, f32))] == right


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_half_result_may_be_rounded_once_or_by_way_of_float32(dtype):
    step = float(ml_dtypes.finfo(dtype).eps)
    op = formula("y = a + b", np.dtype(dtype).name)
    inputs = {"a": np.array(1 + step / 2, f32), "b": np.array(2**-40, f32)}
    assert [bool(accepts(op, 1 + k * step, **inputs)) for k in (-1, 0, 1, 2)] == [False, True, True, False]


def test_a_number_beside_a_half_tensor_keeps_its_float32_value():
    x = np.array([0, 0.25], np.float16)
    assert accepts(opreg.load("mul"), [0, 16384], input=x, other=65536.0).all()
    assert not accepts(opreg.load("mul"), [NAN, INF], input=x, other=65536.0).any()


def test_only_a_kernel_written_by_hand_may_leave_an_error_on_a_constant_row():
    inputs, got = {"x": np.full((1, 37), 54321.7, f32)}, np.full((1, 37), 0.5, f32)
    generated, by_hand = (acceptance(opreg.load("layer_norm"), inputs, {}, by_hand=b) for b in (False, True))
    assert generated["y"].accepts(0 * got).all() and not generated["y"].accepts(got).any()
    assert by_hand["y"].accepts(got).all()
