name: sin
summary: Sine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = sin(input)
oracle: y = torch.sin(input)
backward: [input]
