"""Formulas around a `dot` that no catalogue op has, against the same formula in float64."""

import numpy as np
import pytest

from opreg.backend import backend_names, get_backend
from opreg.errors import SpecError
from opreg.op import loads
from opreg.testing import acceptance, tier

EXTENTS = {"B": 2, "M": 37, "K": 70, "N": 19, "H": 21, "D": 24, "L": 45, "W": 3}
BACKENDS = backend_names() if tier() == "full" else ["triton"]


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def convolved(x, w):
    padded = np.pad(x, ((0, 0), (0, 0), (2, 0)))
    return sum(np.einsum("bkl,nk->bnl", padded[..., tap : tap + 45], w[..., tap]) for tap in range(3))


def banded(q, k, v):
    rows, columns = np.ogrid[:37, :70]
    return softmax(np.where((columns >= rows + 20) & (columns % 3 != 1), q @ k.T, -np.inf)) @ v


def narrowing(q, k, v):
    rows, columns = np.ogrid[:37, :70]
    return softmax(np.where(columns < np.maximum(65 - rows, 40), q @ k.T / 2, -np.inf)) @ v


# By name: the axes of each input, those of the output, the formula, and the same in NumPy.
FORMULAS = {
    "vectors": ("a:K b:K", "", "dot(a, b, K)", lambda a, b: a @ b),
    "matrix_and_vector": ("a:MK b:K", "M", "dot(a, b, K)", lambda a, b: a @ b),
    "row_by_row": ("a:MK b:MK", "M", "dot(a, b, K)", lambda a, b: (a * b).sum(1)),
    "turned_output": ("a:KM b:KN", "NM", "dot(a, b, K)", lambda a, b: b.T @ a),
    "operand_with_both_sides": ("a:MK b:KN c:N", "MN", "dot(a * c, b, K)", lambda a, b, c: a @ b * c),
    "padding_is_no_zero": ("a:MK b:KN", "MN", "dot(cos(a), exp(b), K)", lambda a, b: np.cos(a) @ np.exp(b)),
    "norm_before": (
        "a:MK b:KN",
        "MN",
        "dot(a * rsqrt(mean(a * a, K)), b, K)",
        lambda a, b: a / np.sqrt((a * a).mean(1, keepdims=True)) @ b,
    ),
    "scan_before": ("a:MK b:KN", "MN", "dot(cumsum(a, K), b, K)", lambda a, b: a.cumsum(1) @ b),
    "softmax_after": ("a:MK b:KN", "MN", "softmax(dot(a, b, K), N)", lambda a, b: softmax(a @ b)),
    "chain": ("a:MK b:KH c:HN", "MN", "dot(relu(dot(a, b, K)), c, H)", lambda a, b, c: (a @ b).clip(0) @ c),
    "first_rows": (
        "a:MK b:KN",
        "MN",
        "dot(where(index(M) < 5, a, 0), b, K)",
        lambda a, b: np.where(np.arange(37)[:, None] < 5, a, 0) @ b,
    ),
    "triangle": (
        "a:MK b:KN",
        "MN",
        "dot(where(index(K) > index(M) + 50, a, 0), b, K)",
        lambda a, b: np.triu(a, 51) @ b,
    ),
    "convolution": (
        "x:BKL w:NKW",
        "BNL",
        "dot(gather(x, L, index(L) + index(W) - 2, where=index(L) + index(W) >= 2), w, (K, W))",
        convolved,
    ),
    "equal_widths": (
        "q:MD k:KD v:KD",
        "MD",
        "dot(softmax(dot(q, k, D), K), v, K)",
        lambda q, k, v: softmax(q @ k.T) @ v,
    ),
    "turned_attention": (
        "q:MD k:KD v:KN",
        "NM",
        "dot(v, softmax(dot(k, q, D), K), K)",
        lambda q, k, v: (softmax(q @ k.T) @ v).T,
    ),
    "mask_that_is_partly_affine": (
        "q:MD k:KD v:KN",
        "MN",
        "dot(softmax(where((index(K) >= index(M) + 20) & (index(K) % 3 != 1), dot(q, k, D), -inf), K), v, K)",
        banded,
    ),
    "mask_that_is_monotone": (
        "q:MD k:KD v:KN",
        "MN",
        "dot(softmax(where(index(K) < maximum(65 - index(M), 40), dot(q, k, D) / 2, -inf), K), v, K)",
        narrowing,
    ),
    "log_partition": (
        "q:MD k:KD",
        "M",
        "logsumexp(dot(q, k, D), K)",
        lambda q, k: np.log(np.exp(q @ k.T).sum(1)),
    ),
    "nearest_key": (
        "q:MD k:KD",
        "M",
        "cast(argmax(dot(q, k, D), K), float32)",
        lambda q, k: (q @ k.T).argmax(1),
    ),
    "probabilities": ("q:MD k:KD", "MK", "softmax(dot(q, k, D), K)", lambda q, k: softmax(q @ k.T)),
}


def spec_of(name):
    inputs, output, formula, _ = FORMULAS[name]
    axes = dict(each.split(":") for each in inputs.split())
    types = ", ".join(f'{tensor}: "float32[{", ".join(own)}]"' for tensor, own in axes.items())
    bound = "axes: {D: {max: 64}}\n" if "D" in inputs else ""
    outputs = f'{{y: "float32[{", ".join(output)}]"}}'
    return loads(
        f"name: {name}\n{bound}inputs: {{{types}}}\noutputs: {outputs}\nsemantics: y = {formula}"
    ), axes


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FORMULAS)
def test_any_formula_may_surround_a_dot(name, backend):
    op, axes = spec_of(name)
    if not get_backend(backend).variants(op):
        pytest.skip(f"{backend} refuses it")
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=[EXTENTS[axis] for axis in own]).astype("float32") for own in axes.values()]
    expected = FORMULAS[name][3](*(each.astype("float64") for each in inputs))
    np.testing.assert_allclose(op.run(*inputs, backend=backend), expected, rtol=1e-4, atol=2e-4)


ATTENTION = """
name: attention
axes: {D: {max: 256}}
inputs: {q: "float32[B, M, D]", k: "float32[B, K, D]", v: "float32[B, K, D]"}
outputs: {y: %s}
semantics: y = %s
"""


def queries_keys_and_values(queries, keys, width):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(2, n, width)).astype("float32") / width**0.25 for n in (queries, keys, keys)]


def test_a_second_loop_along_a_split_row_reads_what_every_share_left():
    formula = "dot(softmax(dot(q, k, D), K) - 0.5 * softmax(-dot(q, k, D), K), v, K)"
    q, k, v = queries_keys_and_values(3, 520, 8)
    y = loads(ATTENTION % ('"float32[B, M, D]"', formula)).run(q, k, v, backend="triton")
    np.testing.assert_allclose(y, (softmax(q @ k.mT) - 0.5 * softmax(-q @ k.mT)) @ v, atol=1e-6)


def test_a_mask_that_is_added_hides_tiles_too():
    formula = "dot(softmax(dot(q, k, D) + where(index(K) <= index(M), 0.0, -inf), K), v, K)"
    op = loads(ATTENTION % ('"float32[B, M, D]"', formula))
    q, k, v = queries_keys_and_values(3, 70, 8)
    expected = softmax(np.where(np.tri(3, 70), q @ k.mT, -np.inf)) @ v
    k[:, -1] = np.nan  # which only a kernel that visits the last tile can see
    y = op.run(q, k, v, backend="triton")
    np.testing.assert_allclose(y, expected, atol=1e-6)
    allowed = acceptance(op, {"q": q, "k": k, "v": v}, {})["y"]
    assert allowed.accepts(y).all() and not allowed.accepts(y + 0.001).any()


def test_attention_may_not_update_the_queries_that_other_columns_still_read():
    with pytest.raises(SpecError, match="another has overwritten"):
        loads(ATTENTION % ("{updates: q}", "dot(softmax(dot(q, k, D), K), v, K)"))
