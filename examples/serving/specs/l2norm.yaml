name: l2norm
summary: Divide the last axis by its length.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., H]
attrs:
  eps: {type: float, default: 1e-6}
outputs:
  y: T[..., H]
semantics: y = x * rsqrt(sum(x * x, H) + eps)
