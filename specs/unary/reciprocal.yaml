name: reciprocal
summary: One over the input.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = reciprocal(input)
oracle: y = torch.reciprocal(input)
backward: [input]
