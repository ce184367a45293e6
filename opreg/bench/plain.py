"""The plainest Triton launch, against which the generated launcher's host time is measured."""

import torch
import triton
import triton.language as tl

TILE = 1024


@triton.jit  # type: ignore[untyped-decorator]
def _add(a: tl.tensor, b: tl.tensor, y: tl.tensor, count: int, tile: tl.constexpr) -> None:
    at = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(y + at, tl.load(a + at, at < count) + tl.load(b + at, at < count), at < count)


def add(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(a)
    _add[(-(-a.numel() // TILE),)](a, b, y, a.numel(), TILE)
    return y
