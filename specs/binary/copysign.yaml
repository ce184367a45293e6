name: copysign
summary: The magnitude of input with the sign of other.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = copysign(input, other)
oracle: y = torch.copysign(input, other)
backward: [input, other]
