name: rotate_pairs
dtypes: {T: [float16, bfloat16, float32]}
inputs:
  x: T[..., (H, 2)]
  cosine: T[...|1, H]
  sine: T[...|1, H]
outputs: {y: "T[..., (H, 2)]"}
semantics: y = rotate_halves(x, cosine, sine)
