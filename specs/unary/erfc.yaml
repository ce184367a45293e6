name: erfc
summary: 1 - erf(input), accurate in the tail.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = erfc(input)
oracle: y = torch.erfc(input)
backward: [input]
