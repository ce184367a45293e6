"""Sizes, indices and int attributes have the values that Python gives."""

import itertools
import math

import numpy as np
import pytest

import opreg
from opreg.emit.spelling import python_expression
from opreg.functions import FUNCTIONS
from opreg.op import loads
from opreg.runtime.dispatch.wholes import OPERATIONS, apply, span_of


def op_of(formula, dtype="float32", more=""):
    return loads(f"""
name: wholes
inputs: {{x: "{dtype}[H]"}}
attrs: {{n: {{type: int, default: 0}}}}
outputs: {{y: "{dtype}[H]"}}
semantics: y = {formula}
{more}""")


def in_python(formula, length, n):
    scope = {"H": None, "x": 1, "n": n, "size": lambda _: length, "maximum": max, "minimum": min}
    scope["where"] = lambda condition, a, b: a if condition else b
    return [eval(formula, {**scope, "index": lambda _, i=i: i}) for i in range(length)]


EXACT = [
    ("x * size(H) ** 3", 1291, 0),
    ("x / 2 ** n", 3, 31),
    ("x / 2 ** n", 3, 100),
    ("x * 2 ** -n", 3, 7),
    ("x * pow(10, n)", 3, 12),
    ("x * ((1 << n) - 1)", 3, 32),
    ("x * (n * n % 1000)", 3, 2**31 - 1),
    ("x * (size(H) * n // 7)", 9, 2**30),
    ("x * -n", 3, -(2**31)),
    ("where(n * n > size(H), x, 0)", 3, 65536),
    ("x * (index(H) * index(H))", 50_000, 0),
    ("x * (index(H) * n)", 9, -(2**30)),
    ("x * (index(H) * n - n * 3 + 1)", 4, 2**24 + 1),
    ("x * 2 ** index(H)", 120, 0),
    ("x * 2 ** -index(H)", 120, 0),
    ("x * (1 << index(H))", 70, 0),
    ("x * (-1) ** index(H)", 300, 0),
    ("x * maximum(index(H) * n, 5)", 9, 2**30),
    ("x * where(index(H) > 2, n * n, 1)", 5, 2**20),
    ("x * ((index(H) + n) % 7)", 20, -3),
    ("x * pow(2, -2)", 1, 0),
    ("x * (1 << 70)", 1, 0),
    ("x * ((3 ** 50 + 1) % 7)", 1, 0),
    ("x * (-(1 << 70) >> 69)", 1, 0),
]


@pytest.mark.parametrize(("formula", "length", "n"), EXACT)
def test_a_whole_reaches_a_float_as_python_gives_it(formula, length, n):
    y = op_of(formula).run(np.ones(length, np.float32), n=n)
    assert y.tobytes() == np.float32([float(value) for value in in_python(formula, length, n)]).tobytes()


@pytest.mark.parametrize("backend", ["cpp", "triton", "pypto", "pto-isa"])
def test_each_backend_gives_those_values(backend):
    formula = "x * size(H) ** 3 / 2 ** n + (index(H) * index(H) * index(H) - n) * 2 ** -n"
    y = op_of(formula).run(np.ones(1400, np.float32), n=31, backend=backend)
    np.testing.assert_allclose(y, in_python(formula, 1400, 31), rtol=3e-7)


def test_a_sum_that_varies_past_int32_is_rounded_twice_at_most():
    y = op_of("x * (index(H) + n)").run(np.ones(300, np.float32), n=2**31 - 128)
    np.testing.assert_array_max_ulp(y, np.float32(2**31 - 128 + np.arange(300)), 1)


def test_a_sum_of_indices_does_not_wrap():
    y = op_of("x * sum(index(H), H)").run(np.ones(70_000, np.float32))
    assert y[0] == np.float32(math.comb(70_000, 2))


@pytest.mark.parametrize(("formula", "n"), [("x * n ** 3", 2**20), ("x + index(H) * n", 2**31 - 1)])
def test_beside_int64_a_whole_has_64_bits(formula, n):
    assert op_of(formula, "int64").run(np.ones(5, np.int64), n=n).tolist() == in_python(formula, 5, n)


def test_beside_int32_a_whole_wraps_as_the_tensor_does():
    x = np.int32([-1, 5])
    assert op_of("x & ((1 << n) - 1)", "int32").run(x, n=32).tolist() == [-1, 5]


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        ("where(index(H) + n > 0, x, 0)", "float32"),
        ("x * (index(H) * n % 5)", "float32"),
        ("x // (n * 2)", "int32"),
    ],
)
def test_a_call_that_would_overflow_int32_is_refused(formula, dtype):
    op = op_of(formula, dtype)
    assert op.run(np.ones(3, dtype), n=1).tolist() == in_python(formula, 3, 1)
    with pytest.raises(ValueError, match="int32"):
        op.run(np.ones(3, dtype), n=2**31 - 1)


def test_a_float_call_is_not_refused_for_what_only_integers_cannot_hold():
    op = loads("""
name: shrink
dtypes: {T: [int32, float32]}
inputs: {x: T}
attrs: {n: int}
outputs: {y: T}
semantics: y = x * 2 ** -n
""")
    assert op.run(np.float32([8]), 2).tolist() == [2]
    with pytest.raises(ValueError, match=r"is 0\.25, which int32 cannot hold"):
        op.run(np.int32([8]), 2)


def test_bounds_keep_the_arithmetic_in_int32():
    op = op_of("x * (index(H) * size(H) + 1)", more="axes: {H: {max: 4096}}")
    assert [node.op for node in op.variants[0].graph.nodes if node.dtype == "float32"] == [
        "load",
        "cast",
        "mul",
    ]
    with pytest.raises(ValueError, match="axis H has 4097 elements, but may have at most 4096"):
        op.run(np.ones(4097, np.float32))


def test_a_huge_power_is_quick():
    assert op_of("x * 3 ** n").run(np.ones(1, np.float32), n=2**31 - 1).tolist() == [math.inf]


@pytest.mark.parametrize("formula", ["x * (1 // 0)", "x * 9 ** 9 ** 9", "x * (1 << -1)"])
def test_constants_that_python_cannot_fold_are_errors(formula):
    with pytest.raises(opreg.SpecError, match="not a finite number"):
        op_of(formula)


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_python_spelling_of_each_operation_has_its_value(name):
    arity = len(FUNCTIONS[name].parameters)
    for operands in ((-7, 2), (7, 3), (0, 5)):
        assert eval(python_expression((name, *operands[:arity]))) == OPERATIONS[name](*operands[:arity])


@pytest.mark.parametrize("name", [name for name in OPERATIONS if not FUNCTIONS[name].result])
def test_a_span_holds_every_value(name):
    arity = len(FUNCTIONS[name].parameters)
    spans = [(-5, -2), (-3, 4), (0, 6), (2, 3), (0, 0), (-1, 0)]
    for operands in itertools.product(spans, repeat=arity):
        points = itertools.product(*(range(low, high + 1) for low, high in operands))
        values = [value for point in points if not math.isnan(value := apply(name, point))]
        if span := span_of(name, operands):
            assert all(span[0] <= value <= span[1] for value in values), operands


@pytest.mark.parametrize(
    ("formula", "n", "message"),
    [
        ("x * (7 // n)", 0, "n is 0, but the formula divides by it"),
        ("x * (index(H) % (n - 2))", 2, r"sub\(n, 2\) is 0, but the formula divides by it"),
        ("x * (1 << n)", -3, "n is -3, but the formula shifts by it"),
        ("where(x > 0, 1.0 * (8 >> n), 0)", -1, "n is -1, but the formula shifts by it"),
    ],
)
def test_a_call_is_refused_where_python_would_raise(formula, n, message):
    with pytest.raises(ValueError, match=message):
        op_of(formula).run(np.ones(3, np.float32), n=n)


def test_a_formula_may_guard_its_own_division():
    op = op_of("x * (7 // n if n != 0 else 5)")
    assert [op.run(np.ones(1, np.float32), n=n).item() for n in (0, 2)] == [5, 3]
