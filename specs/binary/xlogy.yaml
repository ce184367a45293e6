name: xlogy
summary: input * log(other), and 0 where input is 0.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = xlogy(input, other)
oracle: y = torch.xlogy(input, other)
backward: [input, other]
