"""The checks that test_interpreter.py runs in a process of their own, since interpreting is for good."""

import pytest
import torch

from opreg_triton.ascend import interpreter
from opreg_triton.ascend.poison import poisoning

interpreter.install()

import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.language.extra.ascend import libdevice  # noqa: E402

NAN = float("nan")


@triton.jit
def keep_nan(a, b):
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def elementwise(a_ptr, b_ptr, y_ptr, n, scale, FORMULA: tl.constexpr):
    for start in range(0, n, 4):
        i = start + tl.arange(0, 4)
        tl.store(y_ptr + i, FORMULA(tl.load(a_ptr + i, i < n), tl.load(b_ptr + i, i < n), scale), i < n)


@triton.jit
def rows(x_ptr, y_ptr, REDUCE: tl.constexpr):
    row = tl.arange(0, 2)
    tl.store(y_ptr + row, REDUCE(tl.load(x_ptr + row[:, None] * 3 + tl.arange(0, 3)[None, :])))


def apply(formula, a, b, dtype=None):
    y = torch.empty(a.shape, dtype=dtype or a.dtype)
    elementwise[(1,)](a, b, y, a.numel(), 0.1, formula)
    return y


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


def test_bfloat16_is_a_number_and_rounds_to_even():
    a, b = torch.tensor([[2.5, -1, 256], [2, 3, 3]], dtype=torch.bfloat16)
    same(apply(lambda a, b, _: a + b, a, b), a + b)
    x = torch.tensor([257, 259, 1.999, NAN, 3.4e38, 1e-40])
    same(apply(lambda a, b, _: a.to(tl.bfloat16), x, x, torch.bfloat16), x.bfloat16())


def test_masks_invert():
    a, b = torch.tensor([[1.0, 5], [2, 3]])
    same(apply(lambda a, b, _: ~(a < b), a, b, torch.bool), a >= b)


def test_a_float_argument_is_float32():
    a = torch.ones(1)
    same(apply(lambda a, b, scale: a * (scale * 3 - 0.3), a, a), a * 0.1 * 3 - 0.3)


def test_float_remainder_truncates():
    a, b = torch.tensor([[-7.0, 7], [2, -2]])
    same(apply(lambda a, b, _: a % b, a, b), torch.fmod(a, b))


def test_libdevice_is_wired():
    a = torch.tensor([0, float("inf")])
    same(apply(lambda a, b, _: libdevice.tanh(a), a, a), torch.tanh(a))


@pytest.mark.parametrize(
    ("reduce", "want"),
    [
        (lambda x: tl.sum(x, 1), [NAN, 15]),
        (lambda x: tl.max(x, 1), [3.0, 6]),
        (lambda x: tl.argmax(tl.where(x == x, x, 3), 1), [1.0, 2]),
        (lambda x: tl.reduce(x, 1, keep_nan), [NAN, 6]),
        (lambda x: tl.min(x) + tl.zeros([2], tl.float32), [1.0, 1]),
    ],
)
def test_reductions_keep_nan_only_when_told_to(reduce, want):
    y = torch.empty(2)
    rows[(1,)](torch.tensor([[1, NAN, 3], [4, 5, 6]]), y, reduce)
    same(y, torch.tensor(want))


@pytest.mark.parametrize(("short", "verb"), [(0, "loads from"), (2, "stores")])
def test_an_access_past_a_tensor_stops_the_launch(short, verb):
    tensors = [torch.zeros(8) for _ in range(3)]
    tensors[short] = tensors[short][:7]
    with pytest.raises(triton.InterpreterError, match=verb):
        elementwise[(1,)](*tensors, 8, 0.0, lambda a, b, _: a + b)


@triton.jit
def store_if_positive(x_ptr, y_ptr):
    x = tl.load(x_ptr + tl.program_id(0))
    tl.store(y_ptr + tl.program_id(0), x, x > 0)


def test_a_mask_of_one_false_element_stores_nothing():
    y = torch.zeros(2)
    store_if_positive[(2,)](torch.tensor([-1.0, 2.0]), y)
    assert y.tolist() == [0, 2]


@triton.jit
def leaves_open(x_ptr, y_ptr, trips):
    """Sums over masked lanes with and without `other`, a shift by -1, and a product of some trips."""
    i = tl.arange(0, 16)
    tl.store(y_ptr, tl.sum(tl.load(x_ptr + i, i < 3)))
    tl.store(y_ptr + 1, tl.sum(tl.load(x_ptr + i, i < 3, other=0)))
    tl.store(y_ptr + 2, (trips << (trips - 1)) != 0)
    ones = tl.full((16, 16), 1, tl.float32)
    product = tl.zeros((16, 16), tl.float32)
    for _ in range(trips):
        product = tl.dot(ones, ones, product)
    tl.store(y_ptr + 3, tl.sum(product))


def test_poison_fills_only_what_is_left_open_and_only_when_asked():
    def run(trips):
        leaves_open[(1,)](torch.ones(3), y := torch.empty(4), trips)
        return y

    same(run(0), torch.tensor([3.0, 3, 0, 0]))
    with poisoning():
        same(run(0), torch.tensor([NAN, 3, 1, NAN]))
        same(run(2), torch.tensor([NAN, 3, 1, 2 * 16**3]))


def test_an_operator_gives_the_same_once_its_types_are_known():
    a, b = torch.tensor([[2**31 - 1, -5, 3, 0] * 2, [1, 7, 3, -1] * 2], dtype=torch.int32)
    same(apply(lambda a, b, _: (a + b) * b - (a & b), a, b), (a + b) * b - (a & b))
    same(apply(lambda a, b, _: (a < b) | (b <= a * a), a, b, torch.bool), (a < b) | (b <= a * a))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda a, b, _: a // b + 3 * (a % b), lambda a, b: a.div(b, rounding_mode="trunc") + 3 * a.fmod(b)),
        (lambda a, b, _: -9 // b - (-9 % b), lambda a, b: (-9 / b).trunc() - torch.tensor(-9).fmod(b)),
        (lambda a, b, _: (5 - a) * 2 + (1 + b), lambda a, b: (5 - a) * 2 + (1 + b)),
        (lambda a, b, _: (a > b) | (a >= 7) & (b < 0), lambda a, b: (a > b) | (a >= 7) & (b < 0)),
    ],
)
def test_division_and_constants_give_the_same_on_a_second_trip(formula, expected):
    a = torch.tensor([7, -7, 7, -7] * 2, dtype=torch.int32)
    b = torch.tensor([2, 2, -2, -2] * 2, dtype=torch.int32)
    same(apply(formula, a, b), expected(a, b).int())
