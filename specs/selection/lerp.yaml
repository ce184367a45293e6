name: lerp
summary: Linear interpolation, exact at weights 0 and 1.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  end: T
  weight: T
outputs:
  y: T
semantics: |
  span = end - input
  y = where(abs(weight) < 0.5, input + weight * span, end - (1 - weight) * span)
oracle: y = torch.lerp(input, end, weight)
backward: [input, end, weight]
