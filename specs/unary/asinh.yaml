name: asinh
summary: Inverse hyperbolic sine.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = asinh(input)
oracle: y = torch.asinh(input)
backward: [input]
