"""The PyTorch binding, against the simulator on CPU tensors."""

import pytest
import torch

from opreg.emit.cached import cached_output
from opreg.op import loads
from opreg.settings import Settings
from opreg_pto_isa import backend

SPEC = """
name: shares_of
inputs: {x: float16, gain: {type: float16, default: 1}}
attrs: {dim: {type: axis, default: -1}, bias: {type: float, default: 0}}
outputs: {y: float16}
semantics: y = x * gain / sum(x, dim) + bias
"""


@pytest.fixture(scope="module")
def shares_of():
    configured = backend.configured(Settings(namespace="isa_test"))
    return configured.torch_function(cached_output([loads(SPEC)], configured), "shares_of")


def expected(x, gain, dim, bias=0.0):
    return (x.double() * gain / x.double().sum(dim, keepdim=True) + bias).half()


def counts(*shape):
    """Small integers, whose sums are exact in any order."""
    return torch.randint(1, 9, shape, generator=torch.Generator().manual_seed(0)).half()


@pytest.mark.parametrize(
    ("x", "dim"),
    [
        (counts(5, 37), -1),
        (counts(70, 9).T, 1),
        (counts(2, 40_000), -1),
        (counts(40, 5)[:, :2], None),  # more shares than a tile has columns, so their results take two trips
    ],
    ids=["held", "streamed", "split", "narrow_split"],
)
def test_each_program_runs_and_a_number_is_not_rounded(shares_of, x, dim):
    torch.testing.assert_close(shares_of(x, 65536.0, dim, 0.5), expected(x, 65536.0, dim, 0.5))


def test_in_place_and_through_torch_ops(shares_of):
    x, gain = counts(3, 50), counts(50)
    wanted = expected(x, gain, -1)
    torch.testing.assert_close(torch.ops.isa_test.shares_of(x, gain), wanted)
    assert shares_of(x, gain, out=x) is x
    torch.testing.assert_close(x, wanted)


def test_an_update_is_made_in_place_by_steps_that_share_a_launch():
    op = loads("""
name: push
inputs: {state: 'float32[S, D]', slots: 'int64[N]', x: 'float32[N, D]'}
outputs: {new: {updates: state}, old: 'float32[N, D]'}
semantics: old = state[slots]; new = scatter(state, S, slots, old + x)
""")
    push = backend.torch_function(cached_output([op], backend), "push")
    buffer = torch.arange(15.0).reshape(3, 5)
    state = buffer[:, 1:3]
    new, old = push(state, torch.tensor([2, 0]), torch.full((2, 2), 100.0))
    assert new is state and old.tolist() == [[11, 12], [1, 2]]
    assert buffer.tolist() == [[0, 101, 102, 3, 4], [5, 6, 7, 8, 9], [10, 111, 112, 13, 14]]
