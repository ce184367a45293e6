name: cosh
summary: Hyperbolic cosine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = cosh(input)
oracle: y = torch.cosh(input)
backward: [input]
