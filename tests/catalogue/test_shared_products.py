"""A product has one value for all its readers, even where the compiler fuses multiply-adds."""

import numpy as np
import pytest

from opreg.lower.unfusing import shared_products
from opreg.op import loads

SPEC = """
name: below_peak
inputs: {{x: "float32[..., H]"}}
attrs: {{scale: {{type: float}}}}
outputs: {{y: "float32[..., H]"}}
semantics: y = {}
"""
SCALED = ["x * scale", "x / (1 / scale)", "where(x < -1, -10000, -(x * -scale))"]


@pytest.mark.parametrize("scaled", SCALED)
@pytest.mark.parametrize("backend", ["cpp", "triton"])  # the others round every step
def test_the_peak_less_itself_is_zero(backend, scaled, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O3 -march=native -ffp-contract=fast")
    op = loads(SPEC.format(f"{scaled} - amax({scaled}, H)"))
    for length in (5, 40_003):
        x = np.random.default_rng(0).standard_normal((4, length), np.float32)
        assert op.run(x, scale=3.3e12, backend=backend).max(-1).tolist() == [0, 0, 0, 0]


def test_the_peak_is_zero_with_the_factors_in_another_order(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O3 -march=native -ffp-contract=fast")
    op = loads(SPEC.format("x * scale - amax(scale * x, H)"))
    x = np.random.default_rng(0).standard_normal((4, 37), np.float32)
    assert op.run(x, scale=3.3e12, backend="cpp").max(-1).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize(
    "formula",
    [
        "x * scale + amin(-x * scale, H)",
        "x * 0.3 + amin(x * -0.3, H)",
        "x / scale + amin(-x / scale, H)",
        "x * 0.3 * scale - amax(scale * (0.3 * x), H)",
    ],
)
def test_a_product_is_shared_however_it_is_spelled(formula):
    assert len(shared_products(loads(SPEC.format(formula)).variants[0].graph)) == 2


@pytest.mark.parametrize("backend", ["cpp", "triton"])
def test_an_angle_is_rounded_before_it_is_reduced(backend, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-O3 -march=native -ffp-contract=fast")
    op, x = loads(SPEC.format("sin(x * scale)")), np.arange(4096, dtype=np.float32)
    assert shared_products(op.variants[0].graph)
    expected = np.sin((x * np.float32(1000.1)).astype(np.float64))
    np.testing.assert_allclose(op.run(x, scale=1000.1, backend=backend), expected, rtol=2**-21)


@pytest.mark.parametrize(
    "formula", ["x * scale + 1", "x * 4 - amax(x * 4, H)", "x * scale / amax(x * scale, H)"]
)
def test_other_products_may_fuse(formula):
    assert not shared_products(loads(SPEC.format(formula)).variants[0].graph)
