name: add_gemma_rms_norm
summary: Residual add, and an RMS norm whose weight is stored less one.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  hidden_state: T[N, H]
  weight: T[H]
  residual: {type: "T[N, H]", default: 0}
attrs:
  variance_epsilon: float
outputs:
  y: T[N, H]
  total: T[N, H]
semantics: |
  total = cast(hidden_state + residual, T)
  y = rms_norm(total, weight + 1, variance_epsilon)
