name: tan
summary: Tangent.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = tan(input)
oracle: y = torch.tan(input)
backward: [input]
