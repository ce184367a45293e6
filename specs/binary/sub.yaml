name: sub
summary: Elementwise difference.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = input - other
oracle: y = torch.sub(input, other)
backward: [input, other]
