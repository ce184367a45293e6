name: mul
summary: Elementwise product.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
broadcast: axis
semantics: y = input * other
oracle: y = torch.mul(input, other)
backward: [input, other]
