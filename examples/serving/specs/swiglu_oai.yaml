name: swiglu_oai
summary: The SwiGLU of gpt-oss, on interleaved pairs.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  hidden_states: T[N, (H, 2)]
attrs:
  dim: int  # the width of hidden_states
  gemm1_alpha: float
  gemm1_clamp_limit: float
outputs:
  y: T[N, H]
semantics: |
  raw_gate, up = unbind(hidden_states)
  gate = minimum(raw_gate, gemm1_clamp_limit)
  y = (clamp(up, -gemm1_clamp_limit, gemm1_clamp_limit) + 1) * gate * sigmoid(gate * gemm1_alpha)
