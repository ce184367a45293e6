name: tanh
summary: Hyperbolic tangent.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = tanh(input)
oracle: y = torch.tanh(input)
backward: [input]
