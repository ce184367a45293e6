name: log10
summary: Logarithm to base 10.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = log10(input)
oracle: y = torch.log10(input)
backward: [input]
