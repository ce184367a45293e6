name: sinh
summary: Hyperbolic sine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = sinh(input)
oracle: y = torch.sinh(input)
backward: [input]
