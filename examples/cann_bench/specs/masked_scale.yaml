name: masked_scale
dtypes:
  T: [float16, bfloat16, float32]
  M: [int8, uint8, float16, bfloat16, float32]
inputs: {x: T, mask: M}
attrs: {scale: float}
outputs: {y: T}
semantics: y = x * cast(mask, float32) * scale
