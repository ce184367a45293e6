"""The catalogue's ops on indices that int32 cannot hold, and PyTorch's parameters of its indexing ops."""

import numpy as np
import pytest
import torch

import opreg
from opreg.op import loads

TOKENS = np.float32([[1, 2], [3, 4]])
# Each has the low word of a small number.
FAR = np.int64([2**32 + 1, 1 - 2**32, 2**62 + 1, 1 - 2**63])
QUICK = ["numpy", "triton", "pypto"]


@pytest.mark.parametrize("backend", ["triton", "pypto"])
def test_a_far_position_permutes_no_token(backend):
    permuted = opreg.load("moe_permute").run(TOKENS, np.int64([3, *FAR]), 2, backend=backend)
    assert permuted[0].tolist() == [3, 4] and np.isnan(permuted[1:]).all()


def test_a_far_position_raises_on_the_host():
    for position in FAR:
        with pytest.raises(IndexError):
            opreg.load("moe_permute").run(TOKENS, np.int64([position]), 2)


@pytest.mark.parametrize("backend", QUICK)
def test_a_far_count_takes_all_rows_or_none(backend):
    op = opreg.load("swiglu_quant_rows")
    for count, wanted in zip([1, *FAR[:2]], ([127, 0], [127, 127], [0, 0]), strict=True):
        q, _ = op.run(TOKENS, np.array(count, np.int64), backend=backend)
        assert q[:, 0].tolist() == wanted


def test_a_far_target_gives_no_class_a_gradient():
    op = loads(
        "name: pick\ninputs: {x: 'float32[N, C]', target: 'int64[N]'}\noutputs: {y: 'float32[N]'}\n"
        "semantics: y = gather(x, C, target)\nbackward: [x]"
    )
    (backward,) = op.derived
    given = {
        "x": np.ones((5, 2), np.float32),
        "target": np.int64([1, *FAR]),
        "grad_y": np.ones(5, np.float32),
    }
    grad = backward.run(**{name: given[name] for name in backward.spec.inputs})
    assert grad.tolist() == [[0, 1], *[[0, 0]] * 4]


@pytest.mark.parametrize("padding_idx", [None, 0, 2, -1, -3])
def test_the_padding_row_is_read_but_gets_no_gradient(padding_idx):
    op, ids, weight = (
        opreg.load("embedding"),
        torch.tensor([2, 0, 2, 1]),
        torch.rand(3, 2, requires_grad=True),
    )
    y, grad = torch.nn.functional.embedding(ids, weight, padding_idx), torch.arange(8.0).view(4, 2)
    y.backward(grad)
    inputs = ids.numpy(), weight.detach().numpy()
    assert op.run(*inputs, padding_idx).tolist() == y.tolist()
    assert op.vjp(inputs, (grad.numpy(),), padding_idx=padding_idx)[0].tolist() == weight.grad.tolist()


def test_topk_takes_pytorchs_parameters_and_refuses_the_smallest():
    op = opreg.load("topk")
    assert op.run(TOKENS, 1, -1, True, False)[0].tolist() == [[2], [4]]
    with pytest.raises(ValueError, match="largest is False"):
        op.run(TOKENS, 1, -1, False)


def test_smoothed_cross_entropy_has_a_gradient_where_its_target_is_impossible():
    logits, target = np.float32([[-np.inf, 0, 0], [np.nan, 1, 2]]), np.int64([0, -100])
    op = opreg.load("cross_entropy")
    (grad,) = op.vjp((logits, target), (np.array(1, np.float32),), label_smoothing=0.3)
    np.testing.assert_allclose(grad, [[-0.8, 0.4, 0.4], [0, 0, 0]], rtol=1e-6)
