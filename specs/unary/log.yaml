name: log
summary: Natural logarithm.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = log(input)
oracle: y = torch.log(input)
backward: [input]
