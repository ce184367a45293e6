name: int4_weight_matmul
summary: A matrix product with signed int4 weights and group scales. A byte holds two columns, the first in its low bits.
source: torch_npu.npu_weight_quant_batchmatmul with int4 weights, here packed into int8
dtypes:
  T: [float16, bfloat16]
inputs:
  x: T[..., (G, K)]
  weight: int8[(G, K), N]
  scale: T[G, (N, 2)]
outputs:
  y: T[..., (N, 2)]
semantics: |
  # Floats hold these exactly, and take less of Ascend's buffer than shifts of int8 do.
  packed = cast(weight, float32)
  high = floor(packed * 0.0625)
  unsigned_low = packed - 16 * high
  low = where(unsigned_low < 8, unsigned_low, unsigned_low - 16)
  y = dot(x, stack(low, high) * scale, (G, K))
oracle: |
  group = torch.arange(len(weight)) * len(scale) // max(len(weight), 1)
  columns = torch.stack([weight << 4 >> 4, weight >> 4], -1).flatten(-2)
  y = x @ (columns * scale[group])
backward: [x, scale]
