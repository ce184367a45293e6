"""A hand-written matmul: `opreg verify examples/specs/matmul.yaml --kernel FILE:matmul`."""

import torch
import triton
import triton.language as tl

BLOCK = 64


@triton.jit
def matmul_tiles(a, b, c, M, K, N, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        k = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * K + k[None, :], (rows < M) & (k[None, :] < K), other=0)
        right = tl.load(b + k[:, None] * N + columns, (k[:, None] < K) & (columns < N), other=0)
        total += tl.dot(left.to(tl.float32), right.to(tl.float32), input_precision="ieee")
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=a.dtype, device=a.device)
    if c.numel():
        grid = (triton.cdiv(m, BLOCK), triton.cdiv(n, BLOCK))
        matmul_tiles[grid](a.contiguous(), b.contiguous(), c, m, k, n, BLOCK)
    return c
