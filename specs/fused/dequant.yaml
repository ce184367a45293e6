name: dequant
summary: Turn int8 back into floats. Scale and offset broadcast, so they may be per channel or per token.
source: torch_npu.npu_anti_quant
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  q: int8
  scale: float32
  offset: {type: float32, default: 0}
attrs:
  dtype: {type: dtype, sets: T, default: float16}
outputs:
  y: T
semantics: y = (cast(q, float32) + offset) * scale
oracle: y = (q if offset is None else q + offset) * scale
backward: [scale, offset]
