name: atanh
summary: Inverse hyperbolic tangent.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = atanh(input)
oracle: y = torch.atanh(input)
backward: [input]
