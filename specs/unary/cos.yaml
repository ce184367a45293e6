name: cos
summary: Cosine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = cos(input)
oracle: y = torch.cos(input)
backward: [input]
