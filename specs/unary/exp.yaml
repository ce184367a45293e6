name: exp
summary: Natural exponential.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = exp(input)
oracle: y = torch.exp(input)
backward: [input]
