name: div
summary: True division.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = input / other
oracle: y = torch.div(input, other)
backward: [input, other]
