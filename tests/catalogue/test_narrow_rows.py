"""Rows whose spread is nothing, or little beside their mean, on every backend."""

import numpy as np
import pytest

import opreg
from opreg.lower import Target, lower
from opreg.op import loads

CONSTANTS = [54321.7, 1000.1, -3333.3, 0.1, 1e-25, 7.7e17, -1.3e30]
LENGTHS = [7, 769, 40_003]
OWN_FORMULA = """
name: own_formula
inputs: {x: "float32[..., H]"}
outputs: {y: "float32[..., H]", mu: "float32[...]", spread: "float32[...]"}
semantics: |
  mu = sum(x, H) / size(H)
  y = mu - x
  spread = mean((x - mu) ** 2, H)
"""


def constant_and_narrow_rows(length):
    """The narrow rows: noise of a few ULP, of a few hundred, and one element that is one ULP off."""
    noise = np.random.default_rng(length).standard_normal((2, length))
    stray = np.full(length, 54321.7, np.float32)
    stray[3] = np.nextafter(stray[3], np.float32(0))
    constant = np.repeat(np.array(CONSTANTS)[:, None], length, axis=1)
    return np.vstack([constant, 54321.7 + 0.02 * noise[0], -1e6 + 20 * noise[1], stray]).astype(np.float32)


@pytest.mark.parametrize("length", LENGTHS)
def test_variance(backend, length):
    x = constant_and_narrow_rows(length)
    got = opreg.load("var").run(x, dim=-1, backend=backend)
    np.testing.assert_allclose(got, x.astype(np.float64).var(-1, ddof=1), rtol=1e-5)


@pytest.mark.parametrize("length", LENGTHS)
def test_layer_norm_centres_on_the_nearest_float32(backend, length):
    x = constant_and_narrow_rows(length)
    wide = x.astype(np.float64)
    centred = wide - wide.mean(-1, keepdims=True).astype(np.float32)
    expected = centred / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(opreg.load("layer_norm").run(x, backend=backend), expected, rtol=1e-5)


def test_a_constant_row_whose_sum_overflows_has_no_variance(backend):
    x = np.repeat(np.float32([[3e37], [-3.4028235e38], [1e-38], [np.inf]]), 768, axis=1)
    np.testing.assert_array_equal(opreg.load("var").run(x, dim=-1, backend=backend), [0, 0, 0, np.nan])


def test_one_long_constant_row_is_shared_among_cores(backend):
    x = np.full((1, 151_936), 1000.1, np.float32)
    assert not opreg.load("layer_norm").run(x, backend=backend).any()


def test_a_formula_that_spells_out_the_mean(backend):
    x = constant_and_narrow_rows(769)[: len(CONSTANTS)]
    y, mu, spread = loads(OWN_FORMULA).run(x, backend=backend)
    np.testing.assert_array_equal(mu, x[:, 0])
    assert not y.any()
    assert not spread.any()


@pytest.mark.parametrize(("name", "loops"), [("layer_norm", 2), ("var", 2), ("mean", 1), ("rms_norm", 1)])
def test_the_correction_costs_no_further_read_of_the_row(name, loops):
    graph = opreg.load(name).variant("float32").graph
    everything = Target("everything", dict.fromkeys(opreg.functions.FUNCTIONS, ("float32", "bool")))
    depth = {}
    for node in lower(graph, everything).graph.nodes:
        depth[node] = max((depth[arg] for arg in node.args), default=0) + node.reduces
    assert max(depth.values()) == loops
