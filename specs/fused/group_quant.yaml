name: group_quant
summary: Symmetric int8 quantisation with one scale for each group of the last axis.
source: torch_npu.npu_dynamic_block_quant, with blocks of 1 by group_size and the scale of dynamic_quant
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (G, group_size)]
attrs:
  group_size: {type: int, default: 128, min: 1}
outputs:
  q: int8[..., (G, group_size)]
  scale: float32[..., G]
semantics: |
  scale = maximum(amax(abs(x), group_size), 1e-12) / 127
  q = cast(clamp(round(x / scale), -128, 127), int8)
oracle: |
  groups = x.unflatten(-1, (x.shape[-1] // group_size, group_size))
  scale = groups.abs().amax(-1).clamp(min=1e-12) / 127
  q = (groups / scale[..., None]).round().to(torch.int8).flatten(-2)
