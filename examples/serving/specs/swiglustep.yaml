name: swiglustep
summary: SwiGLU with both factors limited.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (2, H)]
attrs:
  limit: {type: float, default: 7}
outputs:
  y: T[..., H]
semantics: |
  gate, up = unbind(x)
  y = minimum(silu(gate), limit) * clamp(up, -limit, limit)
