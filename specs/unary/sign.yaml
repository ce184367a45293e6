name: sign
summary: -1, 0 or 1 by sign, and 0 for NaN.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = sign(input)
oracle: y = torch.sign(input)
backward: [input]
