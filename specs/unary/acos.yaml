name: acos
summary: Inverse cosine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = acos(input)
oracle: y = torch.acos(input)
backward: [input]
