name: fused_gdn_gating
summary: The decay and the write strength of a gated delta net.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  A_log: float32[H]
  a: T[N, H]
  b: T[N, H]
  dt_bias: T[H]
attrs:
  beta: {type: float, default: 1}
  threshold: {type: float, default: 20}
outputs:
  g: float32[1, N, H]
  strength: T[1, N, H]
semantics: |
  g = -exp(A_log) * softplus(a + dt_bias, beta, threshold)
  strength = sigmoid(b)
