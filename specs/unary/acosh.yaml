name: acosh
summary: Inverse hyperbolic cosine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = acosh(input)
oracle: y = torch.acosh(input)
backward: [input]
