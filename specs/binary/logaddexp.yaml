name: logaddexp
summary: log(exp(input) + exp(other)), without overflow on the way.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = logaddexp(input, other)
oracle: y = torch.logaddexp(input, other)
backward: [input, other]
