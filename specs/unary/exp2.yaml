name: exp2
summary: Two to the power of the input.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = exp2(input)
oracle: y = torch.exp2(input)
backward: [input]
