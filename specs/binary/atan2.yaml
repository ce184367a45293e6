name: atan2
summary: Angle of the point (other, input), from -pi to pi.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
broadcast: axis
semantics: y = atan2(input, other)
oracle: y = torch.atan2(input, other)
backward: [input, other]
