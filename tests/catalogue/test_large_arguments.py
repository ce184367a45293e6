"""Angles and quotients that the cheap reductions cannot reach, on every backend."""

import numpy as np
import pytest

from opreg.functions import FUNCTIONS
from opreg.op import loads
from opreg.testing import tier

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Among the float32 values that lie nearest to a multiple of pi/2, where the reduction cancels most.
CANCELLING = [252.89821, 505.79642, 52516.434, 2709675.5, 10838702, 2.1999385e10, 4.399877e10, 7.729179e28]
EDGES = [100001, 2**24, 2**25, 2**25 + 4, 3.4028235e38, 0, np.inf, np.nan]
CIRCULAR = """
name: circular
inputs: {x: float32}
outputs: {s: float32, c: float32, t: float32}
semantics: |
  s = sin(x)
  c = cos(x)
  t = tan(x)
"""
REMAINDERS = """
name: remainders
inputs: {a: float32, b: float32}
outputs: {truncated: float32, floored: float32}
semantics: |
  truncated = fmod(a, b)
  floored = a % b
"""
OF_ATTRIBUTES = """
name: of_attributes
inputs: {x: float32}
attrs: {angle: {type: float}}
outputs: {y: float32}
semantics: y = x * sin(angle) + fmod(angle, 7)
"""


def any_floats(seed, count):
    return np.random.default_rng(seed).integers(0, 2**32, count, dtype=np.uint32).view(np.float32)


def test_circular_functions_are_right_or_past_the_domain_of_a_pto_backend(backend):
    if backend == "pypto" and tier() != "full":
        pytest.skip("PyPTO's passes take a minute over this kernel; PTO-ISA runs the same definitions")
    positions = np.random.default_rng(0).integers(0, 2**25, 512)
    x = np.concatenate([CANCELLING, EDGES, positions, any_floats(1, 1520)]).astype(np.float32)
    x = np.concatenate([x, -x])
    for name, got in zip(("sin", "cos", "tan"), loads(CIRCULAR).run(x, backend=backend), strict=True):
        function = FUNCTIONS[name]
        true = function.real(x.astype(np.float64))
        if backend in ("pypto", "pto-isa"):
            true[~function.domain(x)] = np.nan
        np.testing.assert_array_equal(np.isnan(got), np.isnan(true))
        assert np.nanmax(abs(got - true) / np.spacing(abs(true).astype(np.float32))) <= function.ulps


def test_remainders_are_exact_for_every_pair(backend):
    edges = np.array(
        [0, 1e-45, 1.1754944e-38, 0.3, 1, 7, 2**24 - 1, 3.4028235e38, np.inf, np.nan], np.float32
    )
    a = np.concatenate([np.repeat(edges, len(edges)), any_floats(2, 1948)])
    b = np.concatenate([np.tile(edges, len(edges)), any_floats(3, 1948)])
    truncated, floored = loads(REMAINDERS).run(a, b, backend=backend)
    np.testing.assert_array_equal(truncated, np.fmod(a, b))
    np.testing.assert_array_equal(floored, np.remainder(a, b))


def test_triton_takes_its_slow_paths_for_a_scalar_too():
    angle = float(np.float32(6e22))
    got = loads(OF_ATTRIBUTES).run(np.ones(3, np.float32), angle=angle, backend="triton")
    np.testing.assert_allclose(got, np.sin(angle) + 6, rtol=2**-22)
