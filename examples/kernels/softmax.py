"""A hand-written softmax, right and with a common fault: `opreg verify softmax --kernel FILE:softmax`."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, width, PADDING: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(x + offsets, columns < width, other=PADDING).to(tl.float32)
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + offsets, e / tl.sum(e, 0), columns < width)


def launch(x, padding):
    x = x.contiguous()
    y = torch.empty_like(x)
    width = x.shape[-1] if x.ndim else 1
    if x.numel():
        softmax_rows[(x.numel() // width,)](x, y, width, padding, triton.next_power_of_2(width))
    return y


def softmax(x):
    return launch(x, padding=-float("inf"))


def softmax_padded_with_zero(x):
    return launch(x, padding=0.0)
