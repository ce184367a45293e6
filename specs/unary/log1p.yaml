name: log1p
summary: log(1 + input), accurate near zero.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = log1p(input)
oracle: y = torch.log1p(input)
backward: [input]
