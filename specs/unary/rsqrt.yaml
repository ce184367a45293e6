name: rsqrt
summary: One over the square root.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = rsqrt(input)
oracle: y = torch.rsqrt(input)
backward: [input]
