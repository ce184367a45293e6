name: erf
summary: Error function.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = erf(input)
oracle: y = torch.erf(input)
backward: [input]
