"""Matrix products and attention on PyTorch's OpInfo inputs, and on faults reported against other libraries.

The quick tier runs every OpInfo input in one dtype on NumPy, and the first few on Triton. The full tier runs
them all, in every dtype, on C++ too.
"""

import functools
from collections import Counter

import numpy as np
import pytest
import torch

import opreg
from opreg.backend import get_backend
from opreg.dtypes import FLOATS, numpy_dtype
from opreg.op import loads
from opreg.testing import acceptance, tier

pytestmark = pytest.mark.filterwarnings("ignore")

QUICK_ON_TRITON = 3
NAMES = ("matmul", "bmm", "addmm", "linear", "scaled_dot_product_attention")
INT8_MATMUL = """
name: int8_matmul
inputs: {a: "int8[M, K]", b: "int8[K, N]"}
outputs: {y: "int32[M, N]"}
semantics: y = dot(a, b, K)
"""

load = functools.cache(opreg.load)


def runner(op, backend):
    if missing := op.forms - get_backend(backend).forms:
        pytest.skip(f"{backend} does not have {', '.join(sorted(missing))}")
    if backend not in ("numpy", "triton") and tier() != "full":
        pytest.skip("a build for each op takes seconds, and its generated tests have such cases")
    return functools.partial(op.run, backend=backend)


def samples(name, dtype):
    from torch.testing._internal.common_methods_invocations import op_db

    entry = next(each for each in op_db if each.name.removeprefix("nn.functional.") == name)
    return entry, entry.reference_inputs("cpu", getattr(torch, dtype))


def as_array(tensor):
    dtype = numpy_dtype(str(tensor.dtype).removeprefix("torch."))
    return tensor.view(torch.int16 if tensor.dtype == torch.bfloat16 else tensor.dtype).numpy().view(dtype)


def why_left_out(op, given):
    if op.name == "matmul" and min(given["input"].ndim, given["other"].ndim) == 1:
        return "a vector in a matmul"
    if op.name == "linear" and given["weight"].ndim == 1:
        return "a vector in a matmul"
    return "dropout" if given.get("dropout_p") else None


@pytest.mark.parametrize("backend", ["numpy", "triton", "cpp"])
@pytest.mark.parametrize("name", NAMES)
def test_reference_inputs(name, backend, record_property):
    op, counts = load(name), Counter()
    run, is_full = runner(op, backend), tier() == "full"
    for dtype in FLOATS if is_full else [FLOATS[(len(name) + len(backend)) % 3]]:
        entry, inputs = samples(name, dtype)
        for sample in inputs:
            given = (
                dict(zip(op.signature.parameters, (sample.input, *sample.args), strict=False)) | sample.kwargs
            )
            if reason := why_left_out(op, given):
                counts[f"left out for {reason}"] += 1
                continue
            tensors = {key: value for key, value in given.items() if torch.is_tensor(value)}
            arrays = {key: as_array(tensors[key]) if key in tensors else None for key in op.spec.inputs}
            attrs = {key: value for key, value in given.items() if key not in arrays}
            wide = {key: x.double() if x.is_floating_point() else x for key, x in tensors.items()}
            expected = as_array(entry.op(**wide, **attrs).float().to(getattr(torch, dtype)))

            got, allowed = run(**arrays, **attrs), acceptance(op, arrays, attrs)["y"]

            assert got.shape == expected.shape, sample
            assert allowed.accepts(got).all() and allowed.accepts(expected).all(), sample
            counts["run"] += 1
            if backend == "triton" and not is_full and counts["run"] == QUICK_ON_TRITON:
                break
    record_property("opinfo", dict(counts))
    assert counts["run"]


def test_float32_is_not_cut_to_tf32(backend):
    a, b = np.full((32, 32), 1 + 2**-12, np.float32), np.ones((32, 32), np.float32)
    assert (runner(load("matmul"), backend)(a, b) == 32 + 2**-7).all()


def test_an_int32_sum_does_not_pass_through_float32(backend):
    a, b = np.full((2, 2051), 127, np.int8), np.tile(np.int8([127, -125]), (2051, 1))
    assert runner(loads(INT8_MATMUL), backend)(a, b).tolist() == [[33080579, -32559625]] * 2


def test_a_query_that_sees_no_key_gives_zeros(backend):
    query = np.eye(2, dtype=np.float32).reshape(1, 1, 2, 2)
    key = np.float32([[[[1, 2], [-1, 0], [0.5, 1]]]])
    value = np.arange(1, 7, dtype=np.float32).reshape(1, 1, 3, 2)
    mask = np.array([[0, 0, 0], [0, 1, 1]], bool)
    y = runner(load("scaled_dot_product_attention"), backend)(query, key, value, mask)
    np.testing.assert_allclose(y[0, 0], [[0, 0], [4.3395228, 5.3395228]], rtol=1e-6)


def test_the_two_causal_masks_differ_when_the_lengths_do(backend):
    query, key = np.zeros((1, 1, 2, 2), np.float16), np.ones((1, 1, 5, 2), np.float16)
    value = np.arange(10, dtype=np.float16).reshape(1, 1, 5, 2)
    top_left = runner(load("scaled_dot_product_attention"), backend)(query, key, value, is_causal=True)
    assert top_left.ravel().tolist() == [0, 1, 1, 2]
    bottom_right = runner(load("causal_attention"), backend)(query, key, value, scale=1)
    np.testing.assert_allclose(bottom_right.ravel(), [3, 4, 4, 5], rtol=2**-9)


def test_the_unused_part_of_a_paged_cache_may_hold_anything(backend):
    cache = np.full((3, 4, 1, 2), np.nan, np.float16)
    cache[2], cache[0, 0] = 1, 6
    table, lengths = np.int32([[2, 0, -1], [-1, -1, -1]]), np.int32([5, 0])
    y = runner(load("paged_attention"), backend)(
        np.zeros((2, 1, 2), np.float16), cache, cache, table, lengths, 1
    )
    assert y.tolist() == [[[2, 2]], [[0, 0]]]


def test_a_paged_cache_may_have_no_pages(backend):
    query, cache = np.ones((2, 1, 2), np.float16), np.ones((0, 4, 1, 2), np.float16)
    table, lengths = np.zeros((2, 3), np.int32), np.zeros(2, np.int32)
    y = runner(load("paged_attention"), backend)(query, cache, cache, table, lengths, 1)
    assert y.tolist() == [[[0, 0]], [[0, 0]]]


def test_the_gradient_of_a_sum_through_a_transposed_weight(backend):
    op, x = load("linear"), np.float32([[1, 2, 3], [4, 5, 6]])
    runner(op, backend)
    weight, grad = np.float32([[1, 0], [-1, 2], [0.5, 3]]).T, np.broadcast_to(np.float32(1.5), (2, 2))
    found = op.vjp((x, weight, np.float32([1, -1])), (grad,), backend=backend)
    assert [each.tolist() for each in found] == [[[1.5, 1.5, 5.25]] * 2, [[7.5, 10.5, 13.5]] * 2, [3, 3]]
