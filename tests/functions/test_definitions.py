"""Each definition, expanded down to primitives, stays within its function's bound."""

import functools
import itertools

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16

import opreg
from opreg.dtypes import INTEGERS
from opreg.functions import FUNCTIONS, primitives
from opreg.lower.expand import lower_definition
from opreg.lower.target import Target
from opreg.testing import acceptance, tier

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FULL = tier() == "full"
BLOCK = 1 << 15
BLOCKS = 512 if FULL else 1
TINY, OVERFLOW = 2.0**-126, 2.0**128

PRIMITIVES = Target("primitives", {f.name: ("bool", *INTEGERS, "float32") for f in primitives.FUNCTIONS})
BOUNDED = [f for f in FUNCTIONS.values() if f.real and f.floats]
ON_INTEGERS = [f for f in FUNCTIONS.values() if f.integer and f.integers]

EDGES = [
    0,
    2**-149,
    TINY,
    1e-4,
    0.5,
    0.55,
    0.7,
    1,
    1.5,
    2,
    3,
    88.72284,
    89.41599,
    128,
    149,
    2**23,
    2**24,
    2**25,
]
EDGES = np.array([*EDGES, 1e9, 1e18, np.inf, np.nan], np.float32)
SPECIALS = np.concatenate(
    [EDGES, np.nextafter(EDGES, np.float32(0)), np.nextafter(EDGES, np.float32(np.inf))]
)
SPECIALS = np.concatenate([SPECIALS, -SPECIALS])


def ulp(value):
    return np.ldexp(1.0, np.frexp(np.maximum(np.abs(value), TINY))[1] - 24)


def off_by(ulps, true, rng):
    """The float32 furthest from the true value that the bound allows, on a random side."""
    side = rng.integers(0, 2, true.shape, dtype=np.int8) * 2 - 1
    far = (true + side * ulps * ulp(true)).astype(np.float32)
    far = np.where(np.abs(far - true) > ulps * ulp(true), np.nextafter(far, true.astype(np.float32)), far)
    return np.where(np.isfinite(far) & (np.abs(true) > 2 * TINY), far, true)


def flushed(value):
    return value * ~(np.abs(value) < TINY)


def evaluate(function, args, arithmetic="rounded"):
    """`rounded` rounds each primitive correctly. `worst` lets each err as far as it may, and `fused` also
    leaves products unrounded in sums, as a compiler that contracts them does. `flushing` lets inexact
    primitives take subnormals for zero."""
    graph, rng = expanded(function.name, args[0].dtype.name), np.random.default_rng(0)
    loads, values = dict(zip(function.parameters, args, strict=True)), {}

    def operand(node, of):
        if arithmetic == "fused" and of.op in ("add", "sub") and node.op == "mul":
            return np.multiply(*(values[arg] for arg in node.args), dtype=np.float64)
        return values[node]

    for node in graph.nodes:
        operands = [operand(arg, node) for arg in node.args]
        if node.op in ("load", "const"):
            value = loads[node.value] if node.op == "load" else np.array([node.value])
        elif node.op == "cast":
            (value,) = operands
        elif (primitive := FUNCTIONS[node.op]).ulps > 0.5:
            seen = flushed if arithmetic == "flushing" else np.asarray
            value = seen(primitive.real(*(seen(x).astype(np.float64) for x in operands)))
            value = off_by(primitive.ulps, value, rng) if arithmetic in ("worst", "fused") else value
        else:
            value = (primitive.real if node.operand_dtype == "float32" else primitive.integer)(*operands)
        values[node] = value.astype(node.dtype, copy=False)
    return values[graph.stores["result"]]


@functools.cache
def expanded(name, dtype):
    return lower_definition(name, dtype, PRIMITIVES)


def any_float(rng, count=BLOCK):
    return rng.integers(0, 2**32, count, dtype=np.uint32).view(np.float32)


@functools.cache
def nearest_to_quarter_turns():
    """Every float32 up to 2**25 that is within 2**-14 of a multiple of pi/2."""
    found = []
    for start in range(0, 21 << 20, 1 << 20):
        angles = np.arange(start, start + (1 << 20)) * (np.pi / 2)
        found.append(angles[abs(angles.astype(np.float32) - angles) < 2**-14])
    return np.concatenate(found)


def single_arguments():
    yield SPECIALS
    for half in (np.float16, bfloat16):
        yield np.arange(1 << 16, dtype=np.uint16).view(half)
    yield np.arange(1 << 16) * (np.pi / 2)  # where reducing an angle cancels most
    yield nearest_to_quarter_turns()
    yield np.random.default_rng(0).uniform(-(2**25), 2**25, BLOCK)
    for block in range(BLOCKS):
        rng = np.random.default_rng(block)
        yield (
            np.arange(block * 251, 2**32, BLOCKS * 251 * (1 if FULL else 523))
            .astype(np.uint32)
            .view(np.float32)
        )
        yield rng.uniform(-1, 1, BLOCK) * rng.choice([1, 2, 12, 150], BLOCK)


def pairs_of_arguments():
    yield np.repeat(SPECIALS, len(SPECIALS)), np.tile(SPECIALS, len(SPECIALS))
    for block in range(BLOCKS):
        rng = np.random.default_rng(block)
        for half in (np.float16, bfloat16):
            every = np.arange(1 << 16, dtype=np.uint16).view(half)
            yield every, rng.permutation(every)
        divisor = any_float(rng)
        yield divisor * 2 ** rng.uniform(-2, 46, BLOCK), divisor
        yield any_float(rng), divisor
        base = np.concatenate([np.abs(any_float(rng, BLOCK // 2)), rng.uniform(0.5, 2, BLOCK // 2)])
        exponent = rng.uniform(-104, 89, BLOCK) / np.log(base)  # the powers span float32's range
        yield base, exponent
        yield -base, np.rint(exponent)


def arguments(function):
    blocks = zip(single_arguments()) if len(function.parameters) == 1 else pairs_of_arguments()
    return ([np.asarray(arg).astype(np.float32) for arg in args] for args in blocks)


def true_value(function, wide):
    """NumPy's last bit varies by CPU. Beside a power of two it would decide the size of an ULP."""
    true = np.array(function.real(*wide), np.float64)
    if isinstance(function.real, np.ufunc):
        is_close = np.abs(np.frexp(true)[0]) > 1 - 2.0**-50
        true[is_close] = function.real(*(arg[is_close].astype(np.longdouble) for arg in wide))
    return true


def error_in_ulps(function, args, got):
    wide = [arg.astype(np.float64) for arg in args]
    true = np.clip(true_value(function, wide), -OVERFLOW, OVERFLOW)
    error = np.abs(np.clip(got.astype(np.float64), -OVERFLOW, OVERFLOW) - true) / ulp(true)
    may_be_nan = np.isnan(true) | (~function.domain(*wide) if function.domain else False)
    return np.where(np.isnan(got) & may_be_nan, 0, np.nan_to_num(error, nan=np.inf))


@pytest.mark.parametrize("arithmetic", ["rounded", "worst", "fused"])
@pytest.mark.parametrize("function", BOUNDED, ids=lambda f: f.name)
def test_definition_meets_its_bound(function, arithmetic):
    for args in arguments(function):
        got = evaluate(function, args, arithmetic)
        error = error_in_ulps(function, args, got)
        worst = error.argmax()
        assert error[worst] <= function.ulps, f"{[arg[worst] for arg in args]} gives {got[worst]}"


@pytest.mark.parametrize("function", BOUNDED, ids=lambda f: f.name)
def test_definition_is_accepted_where_primitives_flush(function):
    op = opreg.load(function.name)
    for args in itertools.islice(arguments(function), 3):
        (bounds,) = acceptance(op, dict(zip(op.spec.inputs, args, strict=True)), {}).values()
        wrong = ~bounds.accepts(evaluate(function, args, "flushing"))
        assert not wrong.any(), [arg[wrong] for arg in args]


@pytest.mark.parametrize("function", BOUNDED, ids=lambda f: f.name)
def test_value_is_pytorchs(function):
    args = [arg.astype(np.float64) for arg in next(arguments(function))]
    expected = getattr(torch, function.name)(*map(torch.from_numpy, args))
    np.testing.assert_allclose(function.real(*args), expected.numpy(), rtol=1e-14)


@pytest.mark.parametrize(
    "name", ["expm1", "log1p", "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf"]
)
def test_zero_keeps_its_sign(name):
    got = evaluate(FUNCTIONS[name], [np.array([0.0, -0.0], np.float32)])
    assert np.signbit(got).tolist() == [False, True]


@pytest.mark.parametrize("arithmetic", ["rounded", "worst", "fused"])
def test_the_near_remainder_is_exact_as_far_as_triton_uses_it(arithmetic):
    for a, b in arguments(FUNCTIONS["fmod"]):
        is_near = ~(abs(a) > abs(b) * np.float32(2**44)) | (b == 0)
        got = evaluate(FUNCTIONS["_near_fmod"], [a[is_near], b[is_near]], arithmetic)
        np.testing.assert_array_equal(got, np.fmod(a, b)[is_near])


def test_exp2_of_a_whole_number_is_exact():
    n = np.arange(-149, 128)
    assert np.array_equal(evaluate(FUNCTIONS["exp2"], [n.astype(np.float32)]), np.ldexp(1.0, n))


def test_floor_divide_of_floats_is_pytorchs():
    for args in arguments(FUNCTIONS["floor_divide"]):
        expected = torch.floor_divide(*map(torch.from_numpy, args)).numpy()
        got = evaluate(FUNCTIONS["floor_divide"], args)
        small = ~(np.abs(expected) >= 2**22)
        np.testing.assert_array_equal(got[small], expected[small])
        np.testing.assert_allclose(got, expected, rtol=2**-22)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("function", ON_INTEGERS, ids=lambda f: f.name)
def test_integer_definition_is_exact(function, dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    drawn = rng.integers(limits.min, limits.max, 120, dtype) >> rng.integers(0, limits.bits, 120, dtype)
    values = np.concatenate(
        [np.arange(-65, 66).astype(dtype), drawn, np.array([limits.min, limits.max], dtype)]
    )
    a, b = np.repeat(values, len(values)), np.tile(values, len(values))
    defined = function.specified(a, b) if function.specified else slice(None)
    np.testing.assert_array_equal(evaluate(function, [a, b])[defined], function.integer(a, b)[defined])
