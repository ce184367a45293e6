name: hypot
summary: Length of the vector (input, other), without overflow on the way.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = hypot(input, other)
oracle: y = torch.hypot(input, other)
backward: [input, other]
