name: sqrt
summary: Square root.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = sqrt(input)
oracle: y = torch.sqrt(input)
backward: [input]
