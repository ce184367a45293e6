name: l1_norm
summary: Divide each row by its sum.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[N, H]
outputs:
  y: float32[N, H]
semantics: y = input / sum(input, H)
