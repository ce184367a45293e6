"""triton-ascend's extensions, as hand-written kernels use them. test_interpreter.py runs these."""

import os

import pytest
import torch

os.environ["TRITON_INTERPRET"] = "1"

import triton
import triton.language as tl

from opreg_triton.ascend import interpreter
from opreg_triton.ascend.gaps import InterpreterGap

# As in vllm-ascend, these are taken at import, which under `verify` is before the interpreter is mended.
extract_slice, insert_slice, get_element = tl.extract_slice, tl.insert_slice, tl.get_element
interpreter.install()

WIDTH = tl.constexpr(4)
X = torch.arange(32.0).reshape(4, 8)


@triton.jit
def on_a_tile(x_ptr, y_ptr, start, FORMULA: tl.constexpr):
    i = tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
    tl.store(y_ptr + i, FORMULA(tl.load(x_ptr + i), start))


def apply(formula, x=X, dtype=None, **options):
    y = torch.empty(4, 8, dtype=dtype or x.dtype)
    on_a_tile[(1,)](x, y, 4, formula, **options)
    return y


@triton.jit
def swap_halves(x, start):
    left = extract_slice(x, offsets=(0, 0), sizes=(4, WIDTH), strides=(1, 1))
    right = tl.extract_slice(x, [0, start], [4, WIDTH], [1, 1])
    y = insert_slice(x, left, offsets=(0, start), sizes=(4, WIDTH), strides=(1, 1))
    y = tl.insert_slice(y, right, (0, 0), (4, WIDTH), (1, 1))
    return y + 0 * x


@triton.jit
def odd_columns_to_even(x, start):
    return x.insert_slice(x.extract_slice((0, 1), (4, 4), (1, 2)), (0, 0), (4, 4), (1, 2)) - x


@triton.jit
def add_a_column(x, start):
    total = x
    for row in range(4):
        total += get_element(x, (row, start)) + tl.get_element(x, [row, 0])
    return total


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_slices_and_elements(dtype):
    x = X.to(dtype)
    assert torch.equal(apply(swap_halves, x), x.roll(4, 1))
    assert apply(odd_columns_to_even, x).tolist() == [[1, 0] * 4] * 4
    assert torch.equal(apply(add_a_column, x), x + x[:, 4].sum() + x[:, 0].sum())


def test_a_slice_past_its_tile_is_the_kernels_fault():
    with pytest.raises(triton.InterpreterError, match="5 to 8"):
        apply(lambda x, start: extract_slice(x, (0, start + 1), (4, 4), (1, 1)))


def test_hints_and_options_change_nothing_but_a_cast_may_saturate():
    def formula(x, _):
        tl.compile_hint(x, "hint")
        tl.multibuffer(x, 2)
        return tl.cast(x * 16 - 256, tl.int8, overflow_mode="saturate")

    y = apply(formula, dtype=torch.int8, multibuffer=True, set_workspace_multibuffer=4)
    assert torch.equal(y, (X * 16 - 256).clamp(-128, 127).to(torch.int8))


def test_functions_of_bfloat16_see_numbers():
    x = (X / 8).bfloat16()
    for name in ("exp", "sqrt", "rsqrt", "erf", "floor"):
        torch.testing.assert_close(apply(lambda x, _: getattr(tl, name)(x), x), getattr(x, name)())  # noqa: B023
    assert torch.equal(apply(lambda x, _: x - tl.sum(x, 1)[:, None], x), x - x.sum(1, keepdim=True))


def test_gather():
    def reverse(x, _):
        return tl.gather(x, tl.broadcast_to(7 - tl.arange(0, 8)[None, :], (4, 8)), 1)

    assert torch.equal(apply(reverse), X.flip(1))


@triton.jit
def sorts(x, _):
    return tl.sort(x)


@pytest.mark.parametrize(
    ("formula", "feature"),
    [
        (sorts, "sort"),
        (lambda x, _: tl.math.ilogb(x), "ilogb"),
        (lambda x, _: tl.inline_asm_elementwise("", "", [x], tl.float32, True, 1), "inline_asm"),
    ],
)
def test_a_gap_is_not_blamed_on_the_kernel(formula, feature):
    with pytest.raises(InterpreterGap, match=feature):
        apply(formula)
