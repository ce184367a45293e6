name: atan
summary: Inverse tangent.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = atan(input)
oracle: y = torch.atan(input)
backward: [input]
