name: block_quant
summary: Symmetric int8 quantisation with one scale for each block of a matrix.
source: torch_npu.npu_dynamic_block_quant, for whole blocks and with the scale of dynamic_quant
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (R, row_block_size), (C, col_block_size)]
attrs:
  row_block_size: {type: int, default: 128, min: 1}
  col_block_size: {type: int, default: 128, min: 1}
outputs:
  q: int8[..., (R, row_block_size), (C, col_block_size)]
  scale: float32[..., R, C]
semantics: |
  scale = maximum(amax(abs(x), (row_block_size, col_block_size)), 1e-12) / 127
  q = cast(clamp(round(x / scale), -128, 127), int8)
oracle: |
  blocks = x.unflatten(-1, (-1, col_block_size)).unflatten(-3, (-1, row_block_size))
  scale = blocks.abs().amax((-3, -1)).clamp(min=1e-12) / 127
  q = (blocks / scale[..., None, :, None]).round().to(torch.int8).reshape(x.shape)
