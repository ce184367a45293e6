name: log2
summary: Logarithm to base 2.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = log2(input)
oracle: y = torch.log2(input)
backward: [input]
