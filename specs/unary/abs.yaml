name: abs
summary: Absolute value.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = abs(input)
oracle: y = torch.abs(input)
backward: [input]
