name: add_norm_quantise
dtypes: {T: [float16, bfloat16]}
inputs:
  a: T[..., H]
  b: T[..., H]
  gamma: T[H]
attrs: {eps: float}
outputs: {y: "int8[..., H]", total: "T[..., H]", scale: "float32[...]"}
semantics: |
  total = a + b
  y, scale = quantise_rows(rms_norm(total, gamma, eps), 1e-12)
