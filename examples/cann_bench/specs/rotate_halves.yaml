name: rotate_halves
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  x: T[..., (2, H)]
  cosine: T[...|1, H]
  sine: T[...|1, H]
outputs: {y: "T[..., (2, H)]"}
semantics: |
  a, b = unbind(x)
  y = stack(a * cosine - b * sine, b * cosine + a * sine)
