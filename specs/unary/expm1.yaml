name: expm1
summary: exp(input) - 1, accurate near zero.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = expm1(input)
oracle: y = torch.expm1(input)
backward: [input]
