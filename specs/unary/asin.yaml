name: asin
summary: Inverse sine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = asin(input)
oracle: y = torch.asin(input)
backward: [input]
